"""The plugin's settings. None is harmless: each says where text is sent, or who gets to see it."""

from typing import Literal

from pydantic import Field, SecretStr

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The table `memory` of the settings."""

    scope: Literal["workspace", "user"] = Field(
        "workspace", description="One memory for each workspace, or one that all of a user's workspaces share."
    )
    owner: str = Field("", description="The end user whose memory it is, in a service that has many.")
    require_owner: bool = Field(False, description="Whether a session that has no owner goes without memory.")
    ask: Literal["auto", "always", "never"] = Field(
        "auto",
        description="When `remember` asks. With auto: once the session has read outside text, and in the user scope.",
    )
    offer: bool = Field(True, description="Whether memories that bear on a prompt are shown to the model unasked.")
    embedder: str = Field(
        "", description="local, local:MODEL, openai:MODEL, or a model at `base_url`. Empty is keyword search alone."
    )
    base_url: str | None = Field(None, description="An OpenAI-compatible endpoint that serves the embedder.")
    api_key: SecretStr | None = Field(None, description="The key for the embedder.")
    embed_timeout: float = Field(10, gt=0, description="Seconds that a search waits for the embedder.")
    min_similarity: float = Field(
        0.4, ge=0, le=1, description="The cosine similarity at which a memory is offered. A search takes half of it."
    )
    max_file_bytes: int = Field(2_000_000, gt=0, description="`harness memory add` skips larger files.")
    store: SecretStr | None = Field(None, description="A postgresql:// URL to keep memories at, in place of files.")
    reranker: str = Field("", description="local, local:MODEL, or a model at `rerank_url`. Empty is no reranking.")
    rerank_url: str | None = Field(None, description="The URL below which `/rerank` serves the reranker.")
    rerank_api_key: SecretStr | None = Field(None, description="The key for the reranker.")
    rerank_timeout: float = Field(20, gt=0, description="Seconds that a search waits for the reranker.")
    rewrite: bool = Field(False, description="Whether a model puts each of the agent's searches in other words too.")
    rewrite_timeout: float = Field(20, gt=0, description="Seconds that a search waits for those words.")
    episodes: bool = Field(False, description="Whether the model gets `record_episode`.")
    extract: bool = Field(False, description="Whether a model saves the lasting facts of a turn when it ends.")
    model: str | None = Field(None, description="The model that rewrites, extracts and consolidates, if not the run's.")
