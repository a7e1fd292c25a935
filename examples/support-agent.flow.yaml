# A support agent that looks up orders, and refunds one only after a person has approved it.
#
#   dejarun run examples/support-agent.flow.yaml --input question.json
#
# The input is {"customer": "c1", "question": "..."}. With a hosted model, add a `credential`.
name: support-agent
variables:
  model_url: http://127.0.0.1:8080/v1
  model: local
  shop_url: http://127.0.0.1:8000
nodes:
  start:
    type: manual
  support:
    type: agent
    retry: 3
    config:
      base_url: ={{ $vars.model_url }}
      model: ={{ $vars.model }}
      system: You answer the customers of a shop. Look an order up before you refund it.
      prompt: ={{ $json.question }}
      max_turns: 6
      memory:
        key: ={{ $json.customer }}
        window: 5
      into: answer
    tools:
      find_order:
        type: http
        description: Returns the status and the amount of one of the customer's orders.
        parameters:
          type: object
          properties:
            order: {type: integer}
          required: [order]
        on_error: continue
        config:
          url: "{{ $vars.shop_url }}/orders"
          query:
            # The customer comes from the input, so the model cannot choose another one.
            customer: ={{ $('start').item.json.customer }}
            order: ={{ $args.order }}
      refund:
        type: http
        description: Refunds an amount, in cents, of one of the customer's orders.
        parameters:
          type: object
          properties:
            order: {type: integer}
            cents: {type: integer, minimum: 1}
          required: [order, cents]
          additionalProperties: false
        approval: true
        config:
          method: POST
          url: "{{ $vars.shop_url }}/refunds"
          json:
            customer: ={{ $('start').item.json.customer }}
            order: ={{ $args.order }}
            cents: ={{ $args.cents }}
