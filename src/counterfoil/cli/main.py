"""The `counterfoil` command: the one place where errors become exit codes."""

import gc
import io
import os
import sys
from typing import NoReturn

import counterfoil
from counterfoil import collector
from counterfoil.model.errors import Error, own_fault

with collector.importing():
    import click

    from counterfoil.cli.contents import Contents

EXIT_INTERRUPTED = 130
_CHANGING_NOTHING = ("doctor", "completion")


@click.group(
    cls=Contents,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True},
    epilog="`counterfoil COMMAND --help` shows a command's options, with examples.",
)
@click.version_option(counterfoil.__version__, prog_name="counterfoil")
@click.pass_context
def commands(context: click.Context) -> None:
    """Supervise an AI agent under a budget, and keep a signed journal of its run.

    \b
    Example:
      counterfoil run --budget 2.00 -- claude -p "fix the failing test"
      counterfoil show last
      counterfoil export last -o run.cf && counterfoil verify run.cf
    """
    if os.environ.get("COUNTERFOIL_SERVER") and context.invoked_subcommand not in _CHANGING_NOTHING:
        from counterfoil.records.remote.leftovers import deliver_if_any

        deliver_if_any()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(commands.main(prog_name="counterfoil", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as bare:
        bare.show()
        sys.exit(bare.exit_code)
    except click.ClickException as misuse:
        context = misuse.ctx if isinstance(misuse, click.UsageError) else None
        _fail(misuse.format_message(), f"For help: {context.command_path} --help" if context else None)
    except click.Abort:
        sys.exit(EXIT_INTERRUPTED)
    except Error as error:
        _fail(str(error))
    except OSError as cause:
        # Otherwise Python would fail again, with a traceback, as it flushes on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if cause.strerror is None:
            _fail(str(own_fault(cause)))
        _fail(f"{cause.filename or 'The output'}: {cause.strerror}. Check the space and permissions there.")
    finally:
        # Otherwise Python would look for cycles in all that was imported, several times, as it exits.
        gc.freeze()


def _fail(message: str, hint: str | None = None) -> NoReturn:
    from counterfoil.cli import output

    output.problem(Error(message))
    if hint:
        output.notice(hint)
    sys.exit(output.EXIT_UNUSABLE)
