"""The model APIs, by the name that entries use."""

from counterfoil.formats.model_apis.anthropic import AnthropicMessages
from counterfoil.formats.model_apis.base import ModelApi
from counterfoil.formats.model_apis.openai_chat import OpenAIChat
from counterfoil.formats.model_apis.openai_responses import OpenAIResponses

ANTHROPIC_MESSAGES = AnthropicMessages()
OPENAI_CHAT = OpenAIChat()
OPENAI_RESPONSES = OpenAIResponses()

APIS: dict[str, ModelApi] = {api.name: api for api in (ANTHROPIC_MESSAGES, OPENAI_CHAT, OPENAI_RESPONSES)}
