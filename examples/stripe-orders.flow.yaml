description: Ship each paid Stripe checkout, and refund it if the warehouse has no stock.
# dejarun.toml needs these credentials:
#
#   [credentials.stripe_webhook]
#   type = "hmac"
#   scheme = "stripe"
#   env = "STRIPE_WEBHOOK_SECRET"
#
#   [credentials.stripe]
#   type = "bearer"
#   env = "STRIPE_API_KEY"
#   hosts = ["api.stripe.com"]
variables:
  stripe: https://api.stripe.com
  warehouse: https://warehouse.example.com
nodes:
  # Stripe's event id is the idempotency key, so a redelivery starts no second run.
  event:
    type: webhook
    config:
      path: stripe
      credential: stripe_webhook
  # A delayed payment method completes the session unpaid, and succeeds in a later event.
  paid:
    type: filter
    config:
      condition: >-
        ={{ ['checkout.session.completed', 'checkout.session.async_payment_succeeded'].includes($json.body.type)
        && $json.body.data.object.payment_status === 'paid' }}
  shipment:
    type: http
    config:
      method: POST
      url: "{{ $vars.warehouse }}/shipments"
      json:
        order: ={{ $json.body.data.object.client_reference_id }}
      accept: [201, 409]
      into: shipment
  out_of_stock:
    type: filter
    config:
      condition: ={{ $json.shipment.status === 409 }}
  refund:
    type: http
    retry: 3
    config:
      method: POST
      url: "{{ $vars.stripe }}/v1/refunds"
      credential: stripe
      headers:
        Idempotency-Key: ={{ $step.key }}
      form:
        payment_intent: ={{ $json.body.data.object.payment_intent }}
        metadata:
          cause: out of stock
