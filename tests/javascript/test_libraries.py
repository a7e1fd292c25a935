"""The globals that dejarun adds to QuickJS, such as `Buffer` and `URL`."""

import pytest

# Each value is what Node 20 gives.
AS_IN_NODE = [
    ("Buffer.from('héllo 😀').toString('base64')", 'aMOpbGxvIPCfmIA='),
    ("Buffer.from('aGk_Pg', 'base64url').toString('latin1')", 'hi?>'),
    ("Buffer.concat([Buffer.from('ff00', 'hex'), Buffer.alloc(2, 1)]).readUInt32BE(0)", 4278190337),
    ("Buffer.byteLength('é😀')", 6),
    ("[btoa('a\\xe9'), atob('Yek=')]", ['Yek=', 'aé']),
    ("[...new TextEncoder().encode('é€')]", [195, 169, 226, 130, 172]),
    ('new TextDecoder().decode(new Uint8Array([239, 187, 191, 195, 169, 255]))', 'é�'),
    ("new URL('../b c?x=1#y', 'HTTPS://Bücher.example:443/a/z/').href", 'https://xn--bcher-kva.example/a/b%20c?x=1#y'),
    ("(u => (u.searchParams.set('q', 'a&b é'), u.pathname = '/n', `${u}`))(new URL('http://h/p?q=1&r=2'))", 'http://h/n?q=a%26b+%C3%A9&r=2'),
    ("[...new URLSearchParams('?a=1&a=2&b=%C3%A9+x')]", [['a', '1'], ['a', '2'], ['b', 'é x']]),
    ("new URLSearchParams({a: 'x y', b: '*~'}).toString()", 'a=x+y&b=*%7E'),
    ('(c => [c.d.getTime(), [...c.m], c.self === c])(structuredClone((o => (o.self = o))({d: new Date(5), m: new Map([[1, 2]])})))', [5, [[1, 2]], True]),
    ("crypto.createHash('sha256').update('é').update('b').digest('hex')", '6a0930c3a2c1cff1b613bbbf9037066c5903cadad190594f93d7b03c05bd2208'),
    ("crypto.createHash('md5').update(Buffer.from([0, 255])).digest('base64')", '0H0076xjKAB61nx+CpheAA=='),
    ("crypto.createHmac('sha1', 'key').update('text').digest('base64url')", 'Np4pWetJRQM4shJ0j3fY3tdIR7s'),
    ('/^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/.test(crypto.randomUUID())', True),
    ('(1234567.891).toLocaleString()', '1,234,567.891'),
    ("(1234567.891).toLocaleString('de-DE', {style: 'currency', currency: 'EUR'})", '1.234.567,89\xa0€'),
    ("(-0.256).toLocaleString('fr-FR', {style: 'percent', minimumFractionDigits: 1})", '-25,6\xa0%'),
    ("(1234567).toLocaleString('en-IN')", '12,34,567'),
    ("(1.005).toLocaleString('en-US', {maximumFractionDigits: 2})", '1.01'),
    ("(1500000).toLocaleString('en', {notation: 'compact'})", '1.5M'),
    ("(1234.5).toLocaleString('ja-JP', {style: 'currency', currency: 'JPY'})", '￥1,235'),
    ('new Date(1.8e12).toLocaleString()', '1/15/2027, 8:00:00 AM'),
    ("new Date(1.8e12).toLocaleDateString('en-GB')", '15/01/2027'),
    ("new Date(1.8e12).toLocaleDateString('de-DE', {weekday: 'long', year: 'numeric', month: 'long', day: 'numeric'})", 'Freitag, 15. Januar 2027'),
    ("new Date(1.8e12).toLocaleTimeString('en-US', {timeZone: 'America/New_York', hour: '2-digit', minute: '2-digit'})", '03:00 AM'),
    ("new Date(1.8e12).toLocaleString('pt-BR', {timeZone: 'America/Sao_Paulo'})", '15/01/2027, 05:00:00'),
    ("new Date(1.8e12).toLocaleString('en-US', {dateStyle: 'medium', timeStyle: 'short'})", 'Jan 15, 2027, 8:00 AM'),
    ("new Date(1.8e12).toLocaleString('sv-SE')", '2027-01-15 08:00:00'),
    ("['b', 'Á', 'a10', 'a2', 'Z'].sort((a, b) => a.localeCompare(b))", ['Á', 'a10', 'a2', 'b', 'Z']),
    ("['a10', 'a2'].sort((a, b) => a.localeCompare(b, 'en', {numeric: true}))", ['a2', 'a10']),
]  # fmt: skip
LUXON_AND_N8N = [
    ("DateTime.fromISO('2027-03-14T06:30Z').setZone('America/New_York').plus({hours: 1}).toISO()", "2027-03-14T03:30:00.000-04:00"),
    ("DateTime.fromISO('2027-01-31').plus({months: 1}).toFormat('cccc d LLLL yyyy')", "Sunday 28 February 2027"),
    ("DateTime.fromISO('2027-01-05').format('yyyy-MM-dd')", "2027-01-05"),
    ("DateTime.fromISO('2027-01-05').minus(7, 'days').toISODate()", "2026-12-29"),
    ("DateTime.fromISO('2027-01-05').toLocaleString(DateTime.DATE_MED)", "Jan 5, 2027"),
    ("DateTime.fromISO('2027-01-05').setLocale('de').toLocaleString({month: 'long'})", "Januar"),
    ("DateTime.fromISO('2027-01-05T00:00-05:00') > DateTime.fromISO('2027-01-05T01:00Z')", True),
    ("DateTime.fromMillis(1.8e12, {zone: 'Asia/Tokyo'}).toLocaleString(DateTime.TIME_SIMPLE)", "5:00 PM"),
    ("$now.toMillis() === Date.now() && $today.hour === 0", True),
    ("[{a: 1}.toJsonString(), '1.5'.toNumber(), [1, 2].last(), $ifEmpty('', 'x')]", ['{"a":1}', 1.5, 2, "x"]),
]  # fmt: skip


async def evaluate_script(project, write_workflow, code):
    config = {"source": f"return {{value: {code}}}"}
    return await project.rerun(
        write_workflow("it: {type: code, config: {source: a}}"), "it", config=config, input={}
    )


@pytest.mark.parametrize(("code", "expected"), AS_IN_NODE + LUXON_AND_N8N)
async def test_the_expected_answer(project, write_workflow, code, expected):
    result = await evaluate_script(project, write_workflow, code)
    assert result.error is None
    assert result.outputs["main"][0].json == {"value": expected}


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("new Intl.NumberFormat().format(1)", "Intl"),
        ("require('fs')", "require"),
        ("crypto.createCipheriv()", "crypto.createCipheriv"),
        ("(1).toLocaleString('ar')", "ar"),
        ("(1).toLocaleString('en', {unit: 'meter'})", "unit"),
        ("new Date().toLocaleString('en', {calendar: 'hebrew'})", "calendar"),
        ("$now.setLocale('ar').toFormat('LLLL')", "ar"),
        ("$now.reconfigure({outputCalendar: 'hebrew'}).toFormat('DD')", "en-US-u-ca-hebrew"),
        ("/(a)/.test('a') && RegExp.$1", "RegExp.$1"),
        ("$env.HOME", "$env"),
    ],
)
async def test_what_is_not_supported_fails_by_name(project, write_workflow, code, name):
    # `check` would refuse an unknown global before the step runs, but it cannot see into `eval`.
    message = (await evaluate_script(project, write_workflow, f"eval({code!r})")).error.message
    assert f"`{name}`" in message and "not supported" in message
