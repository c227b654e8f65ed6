"""OAuth for remote servers. The SDK does the protocol, and keeps the tokens in the data folder."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
    client_credentials,
)

from harness_core import ToolError
from harness_plugin_mcp.settings import OAuth, ServerConfig

FOLDER = "mcp-oauth-1"
"""The number is the format's version."""
InBrowser = Callable[[Callable[[], Awaitable[None]]], Awaitable[bool]]
"""Runs the sign-in if the user wants it, and says whether they did."""


async def auth_for(config: ServerConfig, home: Path, if_wanted: InBrowser | None = None) -> UserAuth:
    """The sign-in for a server. Other programs' files name a client without its issuer, which is then looked up."""
    oauth = config.oauth or OAuth()
    if oauth.client_id and not oauth.issuer:
        if oauth.client_secret:  # Or the server could name any place for the secret to go.
            raise ToolError(
                "oauth.client_secret needs oauth.issuer: the authorization server that it is registered with"
            )
        discovery = await _auth(config.url, OAuth(skip_issuer_check=oauth.skip_issuer_check), home, None).discover()
        oauth = oauth.model_copy(update={"issuer": discovery.authorization_server.issuer})
    return _auth(config.url, oauth, home, if_wanted)


def _auth(url: str, oauth: OAuth, home: Path, if_wanted: InBrowser | None) -> UserAuth:
    async def sign_in(auth: UserAuth, challenge: Challenge | None) -> None:
        if not (if_wanted and await if_wanted(lambda: authorize_in_browser(auth, challenge))):
            raise AuthorizationRequiredError(reason="no_tokens")

    client = None
    if oauth.client_id and oauth.issuer:
        client = RegisteredClient(issuer=oauth.issuer, client_id=oauth.client_id, client_secret=oauth.client_secret)
    unattended = oauth.grant == "client_credentials"
    settings = ServerSettings(
        client=client,
        issuer=oauth.issuer,
        grant=client_credentials if unattended else None,
        scopes=(oauth.scopes or []) if unattended else oauth.scopes,
        redirect_uri=oauth.redirect_uri,
        allow_fixed_redirect_uri=bool(oauth.redirect_uri),
        skip_issuer_metadata_validation=oauth.skip_issuer_check,
    )
    app = OAuthApp(
        "harness",
        store=FileOAuthStore(home / FOLDER, encryption_key=None),
        authorization_handler=sign_in,
        client_metadata_url=oauth.client_metadata_url,
        server_settings={url: settings},
    )
    return app.auth(url, user_id="local")
