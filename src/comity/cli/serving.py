"""comity serve."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from comity.cli import options
from comity.cli.options import ModelName, listing, with_groups
from comity.cli.terminal import say


@with_groups(rules=options.rules)
def serve(
    rules: dict[str, Any],
    model: ModelName = "default",
    host: Annotated[
        str,
        Option(metavar="ADDRESS", envvar="COMITY_HOST", help="Any but a loopback address needs keys, or --no-auth."),
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535, metavar="N", envvar="COMITY_PORT")] = 8000,
    workers: Annotated[
        int, Option(min=1, metavar="N", envvar="COMITY_WORKERS", help="Processes; at most one per core is useful.")
    ] = 1,
    api_key: Annotated[
        list[str] | None,
        Option(metavar="KEY", envvar="COMITY_API_KEYS", help="Accept only these keys. Safer set as COMITY_API_KEYS."),
    ] = None,
    no_auth: Annotated[
        bool, Option("--no-auth", envvar="COMITY_NO_AUTH", help="Serve other machines without keys.")
    ] = False,
    feedback: Annotated[
        Path | None,
        Option(metavar="FILE", envvar="COMITY_FEEDBACK", help="Store moderators' labels in this SQLite file."),
    ] = None,
    public_url: Annotated[
        str | None,
        Option(metavar="URL", envvar="COMITY_PUBLIC_URL", help="The address that clients use, behind a proxy."),
    ] = None,
) -> None:
    """Serve the Perspective API's protocol, a JSON API and a page to try them.

    The model file is reloaded whenever it changes. Each option can be set as COMITY_<OPTION>.

    \b
    Examples:
      comity serve
      COMITY_API_KEYS=secret comity serve --host 0.0.0.0 --workers 4 --feedback feedback.db --model live.comity
    """
    from comity.server.options import ServerOptions
    from comity.server.running import run

    settings = ServerOptions(model, rules, tuple(listing(api_key)), str(feedback) if feedback else None, public_url)
    run(settings, host, port, workers, no_auth, say)
