"""Server rules: which workflows are deployed, which runs are admitted, and when schedules run."""

from dejarun.serving.authentication import (
    CredentialUnavailable,
    Forbidden,
    Unauthenticated,
)
from dejarun.serving.catalog import Catalog, DeployedWorkflow
from dejarun.serving.dispatcher import (
    AcceptedRun,
    Dispatcher,
    DuplicateRequest,
    KeyReused,
    Overloaded,
)
from dejarun.serving.dispatcher_factory import create_dispatcher
from dejarun.serving.drafts import load_current_workflow, resolve_rerun_draft
from dejarun.serving.idempotency import IdempotencyKey, evaluate_idempotency_key
from dejarun.serving.poller import Poller
from dejarun.serving.scheduler import Schedule, Scheduler
from dejarun.serving.settings import Role, ServerSettings
from dejarun.serving.tokens import Caller, TokenAuthenticator, generate_token
from dejarun.serving.triggers import (
    WebhookRoute,
    iter_polled_triggers,
    iter_schedules,
    iter_webhook_routes,
    list_route_claims,
)
from dejarun.serving.webhook_responses import WebhookResponse

__all__ = [
    "AcceptedRun",
    "Caller",
    "Catalog",
    "CredentialUnavailable",
    "DeployedWorkflow",
    "Dispatcher",
    "DuplicateRequest",
    "Forbidden",
    "IdempotencyKey",
    "KeyReused",
    "Overloaded",
    "Poller",
    "Role",
    "Schedule",
    "Scheduler",
    "ServerSettings",
    "TokenAuthenticator",
    "Unauthenticated",
    "WebhookResponse",
    "WebhookRoute",
    "create_dispatcher",
    "evaluate_idempotency_key",
    "generate_token",
    "iter_polled_triggers",
    "iter_schedules",
    "iter_webhook_routes",
    "list_route_claims",
    "load_current_workflow",
    "resolve_rerun_draft",
]
