"""A client for hearthd.

import hearth

for event in hearth.Client().stream("smollm", [{"role": "user", "content": "Hello"}]):
    print(event.text, end="", flush=True)
"""

from .async_client import AsyncClient
from .client import Client
from .values import (
    Answer,
    Conversation,
    Embeddings,
    Finish,
    HearthError,
    Logprob,
    Message,
    Model,
    Options,
    Segment,
    SpeechOptions,
    ToolCall,
    Transcript,
)

__all__ = [
    "Answer",
    "AsyncClient",
    "Client",
    "Conversation",
    "Embeddings",
    "Finish",
    "HearthError",
    "Logprob",
    "Message",
    "Model",
    "Options",
    "Segment",
    "SpeechOptions",
    "ToolCall",
    "Transcript",
]
