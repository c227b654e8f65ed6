"""A server that embeds or reranks."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from harness_core import UsageError, in_thread
from harness_core.wire import check_endpoint

if TYPE_CHECKING:
    import httpx2


class Endpoint:
    """Posts JSON to `path` below a URL. `role` and `key_setting` are for messages about the settings."""

    def __init__(self, url: str, path: str, key: str, *, role: str, key_setting: str) -> None:
        try:
            check_endpoint(url, key)
        except UsageError as error:
            raise UsageError(f"For the memory's {role}: {error}") from error
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise UsageError(f"The {role}'s URL holds a user or a password. Put the key in {key_setting}.")
        self.place = parts.netloc + parts.path.rstrip("/")
        self._url, self._key = parts._replace(path=parts.path.rstrip("/") + path).geturl(), key
        self._client: httpx2.AsyncClient | None = None

    async def post(self, body: dict[str, Any]) -> "httpx2.Response":
        """The answer, whatever its status."""
        if not self._client:
            client = await in_thread(self._connect)  # The import and the certificates take a while.
            self._client = self._client or client
        return await self._client.post(self._url, json=body)

    def refusal(self, response: "httpx2.Response") -> str:
        """One line on an answer that is an error, without the key."""
        said = response.text.replace(self._key, "[secret]") if self._key else response.text
        return f"{self.place} answered {response.status_code}: {' '.join(said.split())[:200]}"

    def _connect(self) -> "httpx2.AsyncClient":
        import httpx2

        return httpx2.AsyncClient(headers={"Authorization": f"Bearer {self._key}"} if self._key else {}, timeout=120)

    async def aclose(self) -> None:
        """Close the connections. It may be used again afterwards."""
        client, self._client = self._client, None
        if client:
            await client.aclose()
