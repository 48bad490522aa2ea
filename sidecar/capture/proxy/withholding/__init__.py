"""Takes tool calls out of each API's replies, and leaves replies that its clients accept."""

from sidecar.capture.proxy.withholding.anthropic import AnthropicWire
from sidecar.capture.proxy.withholding.base import Wire
from sidecar.capture.proxy.withholding.chat import ChatWire
from sidecar.capture.proxy.withholding.gemini import GeminiWire
from sidecar.capture.proxy.withholding.responses import ResponsesWire

WIRES: dict[str, type[Wire]] = {
    "chat": ChatWire,
    "responses": ResponsesWire,
    "anthropic": AnthropicWire,
    "gemini": GeminiWire,
}
