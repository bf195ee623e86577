"""The words that entries use.

Stored fields are typed as plain strings, so that a word added by a later version still reads.
"""

from enum import StrEnum

# The name of the tool call that reads a resource from an MCP server.
RESOURCE_READ = "resources/read"
# The agent of a run that has no supervisor.
PYTHON_AGENT = "python-api"
PROXY_AGENT = "mcp-proxy"
# How the resume key begins for a proxy that was given no --run.
UNNAMED_PROXY_KEY = "mcp-session:"
# How it begins for a run that a PRP controller drives.
CONTROLLED_KEY = "prp:"
# The fact that marks a model call which went on to another run's gateway, and so is in that run too.
RELAYED_FACT = "relayed"
# The fact that marks a decision which the writer of an imported trace only inferred.
INFERRED_FACT = "inferred"
# What a decision, a hook's verdict and an agent's claim can be. They are Plumbline's words.
DECISIONS = ("proceed", "proceed_sanctioned", "refuse", "escalate", "reroute")
VERDICTS = ("allow", "deny", "modify", "warn")
OUTCOMES = ("completed", "failed", "aborted", "unknown")


class Origin(StrEnum):
    SUPERVISOR = "supervisor"
    GATEWAY = "gateway"
    HOOK = "hook"
    PROXY = "proxy"
    API = "api"
    # The agent's own report, and a PRP controller's command.
    AGENT = "agent"
    CONTROLLER = "controller"
    PERSON = "person"
    RECOVERY = "recovery"
    IMPORT = "import"


class Kind(StrEnum):
    LLM = "llm"
    TOOL_CALL = "tool_call"
    # Code that the model wrote to make tool calls, which are steps beneath it.
    SCRIPT = "script"
    AGENT = "agent"
    DECISION = "decision"
    # A verdict of the agent's own harness. Those of our gate belong to the call.
    HOOK = "hook"
    MEMORY = "memory"
    COMPACTION = "compaction"
    MODE_CHANGE = "mode_change"
    PROMPT = "prompt"
    # What an agent that we talk with said, and what it asked.
    MESSAGE = "message"
    QUESTION = "question"
    # One of a run's criteria, as the supervisor tried it.
    CHECK = "check"
    # An imported receipt of a kind that is no tool call.
    RECEIPT = "receipt"


class StepStatus(StrEnum):
    RUNNING = "running"
    OK = "ok"
    ERROR = "error"
    DENIED = "denied"
    INTERRUPTED = "interrupted"
    IN_DOUBT = "in_doubt"


class StepCode(StrEnum):
    """The codes of a settled step that the rules for effects depend on."""

    REPLAYED = "replayed"
    RESOLVED = "resolved"
    # Another send under the same key settled the question.
    SAME_EFFECT = "same_effect"
    NOT_SENT = "not_sent"
    APPROVAL_PENDING = "approval_pending"
    INPUT_REQUIRED = "input_required"
    UNANSWERED = "unanswered"
    # An imported log gives no result for it.
    NOT_LOGGED = "not_logged"


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    UNKNOWN = "unknown"


class Disposition(StrEnum):
    DONE = "done"
    BLOCKED = "blocked"
    YIELDED = "yielded"
    NEEDS_REVIEW = "needs_review"


class StopKind(StrEnum):
    BUDGET = "budget"
    AUTHORITY = "authority"
    TIME = "time"
    CANCEL = "cancel"
    LIMIT = "limit"
    DOUBT = "doubt"
    APPROVAL = "approval"
    FAULT = "fault"
    SUSPENSION = "suspension"


class DeniedBy(StrEnum):
    COUNTERFOIL = "counterfoil"
    USER = "user"
    SETTINGS = "settings"
    HOOK = "hook"


class IdentifiedBy(StrEnum):
    LOGIN = "login"
    OS_USER = "os_user"
    AGENT_PROMPT = "agent_prompt"
    CONTROLLER = "controller"
    SERVER = "server"


class NoteCode(StrEnum):
    ROUTE_PASSED = "route_passed"
    ROUTE_UNMETERED = "route_unmetered"
    ROUTE_REFUSED = "route_refused"
    HOOK_GAP = "hook_gap"
    SESSION_STARTED = "session_started"
    SESSION_ENDED = "session_ended"
    PROCESSES_ENDED = "processes_ended"
    IMPORT_ENDED = "import_ended"
    SOURCE_KEPT = "source_kept"
    EVENTS_MISSING = "events_missing"
    EVENTS_LATE = "events_late"
    RECORDS_UNKNOWN = "records_unknown"
    # Only a file that is shown where it lies has these two.
    MORE_RUNS = "more_runs"
    LINE_CUT_SHORT = "line_cut_short"
    HELD_ELSEWHERE = "held_elsewhere"
    BUDGET_WARNING = "budget_warning"
    SERVER_JUNK = "server_junk"
    # What an MCP server said of itself, which a replay says again.
    SERVER_DESCRIBED = "server_described"
    TASK_ACCEPTED = "task_accepted"
    REPLAY_OF = "replay_of"
    CANNOT_START = "cannot_start"
    WORK_ASSESSED = "work_assessed"
