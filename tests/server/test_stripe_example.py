"""examples/stripe-orders.flow.yaml, served with the credentials that its comment lists."""

import json
import re
import time
from urllib.parse import parse_qsl

from tests.server.test_webhook_signatures import SECRET, sign_stripe
from tests.support.fake_http_server import Response
from tests.support.tools import REPOSITORY


def test_an_order_without_stock_is_refunded_once(serve, project_directory, http_server):
    text = (REPOSITORY / "examples/stripe-orders.flow.yaml").read_text()
    settings = "\n".join(re.findall(r"^#   (.*)", text, re.M)).replace(
        "api.stripe.com", "127.0.0.1"
    )
    (project_directory / "orders.flow.yaml").write_text(
        re.sub(r"https://\S+", http_server.url, text)
    )
    http_server.routes["/shipments"] = lambda request: Response(
        409 if request.json["order"] == "sold-out" else 201, {}
    )
    server = serve(
        settings, env={"STRIPE_WEBHOOK_SECRET": SECRET, "STRIPE_API_KEY": "sk_test_example"}
    )

    for order, payment_status in [
        ("in-stock", "paid"),
        ("pending", "unpaid"),
        ("sold-out", "paid"),
        ("sold-out", "paid"),
    ]:
        session = {
            "client_reference_id": order,
            "payment_intent": f"pi_{order}",
            "payment_status": payment_status,
        }
        body = json.dumps(
            {
                "id": f"evt_{order}",
                "type": "checkout.session.completed",
                "data": {"object": session},
            }
        )
        headers = {**sign_stripe(body, int(time.time()), order), "Content-Type": "application/json"}
        server.wait_for(
            server.post_webhook("stripe", body.encode(), headers).json["run"], "completed"
        )

    *shipments, refund = http_server.requests
    assert [request.json["order"] for request in shipments] == ["in-stock", "sold-out"]
    assert (refund.path, refund.headers["authorization"]) == (
        "/v1/refunds",
        "Bearer sk_test_example",
    )
    assert dict(parse_qsl(refund.body.decode())) == {
        "payment_intent": "pi_sold-out",
        "metadata[cause]": "out of stock",
    }
    assert refund.headers["idempotency-key"]
