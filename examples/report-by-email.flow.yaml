# dejarun.toml needs:
#   [credentials.mail]
#   type = "smtp"
#   host = "smtp.example.com"
#   username = "reports@example.com"
#   env = "MAIL_PASSWORD"
description: Each Monday, e-mail the revenue by region as an Excel workbook.
variables:
  recipient: sales@example.com
nodes:
  weekly:
    type: schedule
    config:
      cron: 0 7 * * MON
  sales:
    type: file.read
    config:
      path: sales.csv
      types:
        total: number
  paid:
    type: filter
    config:
      condition: ={{ $json.status === 'paid' }}
  regions:
    type: summarize
    config:
      by: region
      fields:
        orders: count
        revenue: {sum: total}
  workbook:
    type: file.write
    config:
      path: revenue.xlsx
      title: Revenue by region
  once:
    type: limit
    config:
      count: 1
  attachment:
    type: file.read
    config:
      path: revenue.xlsx
      format: binary
  send:
    type: email.send
    config:
      credential: mail
      from: Reports <reports@example.com>
      to: "{{ $vars.recipient }}"
      subject: Revenue by region, {{ $now.toISODate() }}
      text: The report is attached.
      attach: data
