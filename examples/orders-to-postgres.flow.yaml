# dejarun.toml needs:
#   [credentials.warehouse]
#   type = "postgres"
#   env = "DATABASE_URL"
description: Each night, upsert the orders that changed since the last completed run into PostgreSQL.
max_concurrent_runs: 1
variables:
  api: https://api.example.com
nodes:
  nightly:
    type: schedule
    config:
      cron: 30 2 * * *
  db:
    type: sql.open
    config:
      credential: warehouse
  table:
    type: sql
    config:
      connection: db
      query: |
        CREATE TABLE IF NOT EXISTS orders (
          id bigint PRIMARY KEY, customer text, total numeric, updated_at timestamptz
        )
  orders:
    type: http
    retry: 3
    config:
      url: "{{ $vars.api }}/orders"
      query:
        updated_since: ={{ $state.updated_at ?? '1970-01-01T00:00:00Z' }}
      pages:
        next: link
  batch:
    type: aggregate
    config:
      into: rows
  save:
    type: sql
    retry: 3
    config:
      connection: db
      query: |
        INSERT INTO orders VALUES (:id, :customer, :total, :updated_at)
        ON CONFLICT (id) DO UPDATE
        SET customer = excluded.customer, total = excluded.total, updated_at = excluded.updated_at
      rows: ={{ $json.rows }}
  latest:
    type: sql
    config:
      connection: db
      query: SELECT max(updated_at) AS updated_at FROM orders
  # The high-water mark is committed only when the run completes.
  remember:
    type: state
    config:
      set:
        updated_at: ={{ $json.updated_at }}
