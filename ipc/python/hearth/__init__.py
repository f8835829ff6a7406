"""A client for hearthd, the on-device inference service.

    import hearth

    for piece in hearth.Client().stream("smollm", [{"role": "user", "content": "Hello"}]):
        print(piece.text, end="", flush=True)

`Client` blocks, and `AsyncClient` has the same methods for asyncio. Both raise `HearthError` when a
request fails. docs/python.md is the manual, and docs/tutorial.md builds a small app.
"""

from .async_client import AsyncClient
from .client import Client
from .errors import HearthError
from .pictures import Picture
from .values import (
    Answer,
    Conversation,
    Embeddings,
    Finish,
    Logprob,
    Message,
    Model,
    Options,
    Scores,
    Segment,
    Sound,
    SpeechOptions,
    ToolCall,
    Transcript,
    VoiceOptions,
    Word,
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
    "Picture",
    "Scores",
    "Segment",
    "Sound",
    "SpeechOptions",
    "ToolCall",
    "Transcript",
    "VoiceOptions",
    "Word",
]
