"""An incident: a change in the shape of its input fails many runs of an order workflow."""

import asyncio
import itertools
import threading
from contextlib import contextmanager

ORDERS_WORKFLOW = """\
name: orders
nodes:
  start:
    type: manual
  reserve:
    type: http
    config:
      method: POST
      url: URL/reserve
      json: ={{ $json }}
  prepare:
    type: set
    config:
      fields:
        order: ={{ $json.order }}
        email: ={{ $json.customer.email.trim() }}
  charge:
    type: http
    config:
      method: POST
      url: URL/charge
      json: ={{ $json }}
"""


def write_orders_workflow(write_workflow, http_server):
    return write_workflow(ORDERS_WORKFLOW.replace("URL", http_server.url), "orders")


def fix_orders_workflow(file):
    file.write_text(file.read_text().replace("customer.email", "customer.email_address"))


def format_order_id(number):
    return f"ORD-{number:04}"


async def run_orders(project, file, numbers, field="email_address"):
    """Run one order for each number, and return the run ids. The default `field` fails them."""
    segments = [
        await project.start(
            file, {"order": format_order_id(n), "customer": {field: f"user{n}@example.com"}}
        )
        for n in numbers
    ]
    return [result.run for result in await asyncio.gather(*(s.result() for s in segments))]


def list_received_orders(http_server, path):
    return [request.json["order"] for request in http_server.requests if request.path == path]


@contextmanager
def hold_charge(http_server, position):
    """Withhold the response to charge number `position`. Yields an Event that its arrival sets."""
    counter, arrived, released = itertools.count(1), threading.Event(), threading.Event()

    def respond(_):
        if next(counter) == position:
            arrived.set()
            released.wait(60)
        return {}

    http_server.routes["/charge"] = respond
    try:
        yield arrived
    finally:
        released.set()


async def start_incident(project, file, http_server):
    """Complete 3 orders, then fail 300. Return the ids of all orders and of the failed runs."""
    await run_orders(project, file, range(3), "email")
    failed_runs = []
    for start in range(3, 303, 50):
        failed_runs += await run_orders(project, file, range(start, start + 50))
    assert len(list_received_orders(http_server, "/charge")) == 3
    return [format_order_id(number) for number in range(303)], failed_runs
