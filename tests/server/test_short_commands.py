"""`serve` runs on uvloop, which closes a program's stdin pipe as soon as the program exits."""


def test_a_program_that_exits_before_its_stdin_is_written_succeeds(serve, hook):
    hook(
        "items: {type: code, config: {source: 'return Array.from({length: 150}, () => ({}))'}}",
        "job: {type: command, config: {argv: ['true'], stdin: unread, concurrency: 10}}",
        "answer: {type: respond, config: {json: {ok: true}}}",
    )
    assert serve().post_webhook("main", {}).status == 200
