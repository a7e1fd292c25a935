"""An OAuth2 provider on a `FakeHttpServer`, and a Google service account key for it."""

import json
from base64 import urlsafe_b64encode
from functools import cache
from hashlib import sha256
from urllib.parse import parse_qsl, urlencode, urlsplit

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from tests.support.fake_http_server import Response

INITIAL_REFRESH_TOKEN = "refresh-token-0"
SERVICE_ACCOUNT_EMAIL = "robot@project.iam.gserviceaccount.com"
_INVALID_GRANT = Response(400, {"error": "invalid_grant"})


@cache
def _generate_key():
    return rsa.generate_private_key(65537, 2048)


def create_service_account_key(token_url):
    """Return the text of a JSON key file."""
    pem = _generate_key().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    fields = {"type": "service_account", "private_key_id": "key-1", "private_key": pem.decode()}
    return json.dumps({**fields, "client_email": SERVICE_ACCOUNT_EMAIL, "token_uri": token_url})


class OAuthProvider:
    """Serves `/authorize`, `/token` and `/api`. Each refresh token and code is valid only once."""

    def __init__(self, http_server):
        self.refresh_token = INITIAL_REFRESH_TOKEN
        self.access_token = None
        self.expires_in = 3600
        self.rotates = True
        self.token_forms = []
        self.claims = None
        self.authorization_query = None
        http_server.routes |= {
            "/authorize": self.grant_access,
            "/token": self.issue_tokens,
            "/api": self.check_access_token,
        }

    def grant_access(self, request):
        self.authorization_query = query = dict(parse_qsl(urlsplit(request.path).query))
        parameters = urlencode({"code": "authorization-code", "state": query["state"]})
        return Response(302, b"", {"Location": f"{query['redirect_uri']}?{parameters}"})

    def issue_tokens(self, request):
        self.token_forms.append(form := dict(parse_qsl(request.body.decode())))
        if not self._is_grant_valid(form):
            return _INVALID_GRANT
        self.access_token = f"access-token-{len(self.token_forms)}"
        tokens = {"access_token": self.access_token, "expires_in": self.expires_in}
        if self.rotates and "assertion" not in form:
            tokens["refresh_token"] = self.refresh_token = f"refresh-token-{len(self.token_forms)}"
        return tokens

    def _is_grant_valid(self, form):
        if form["grant_type"] == "refresh_token":
            return form["refresh_token"] == self.refresh_token
        if form["grant_type"] == "authorization_code":
            query, digest = (
                self.authorization_query,
                sha256(form["code_verifier"].encode()).digest(),
            )
            challenge = urlsafe_b64encode(digest).decode().rstrip("=")
            expected = (
                query["code_challenge"],
                query["code_challenge_method"],
                query["redirect_uri"],
            )
            return (challenge, "S256", form["redirect_uri"]) == expected
        public_key = (
            _generate_key()
            .public_key()
            .public_bytes(
                serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
            )
        )
        audience = "https://oauth2.googleapis.com/token"
        self.claims = jwt.decode(form["assertion"], {"key-1": public_key}, audience=audience)
        return form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"

    def check_access_token(self, request):
        is_valid = request.headers.get("authorization") == f"Bearer {self.access_token}"
        return {"authorized": True} if is_valid else Response(401, {})
