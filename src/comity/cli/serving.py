"""comity serve."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from comity.cli import options
from comity.cli.options import ModelName, listing, with_groups
from comity.cli.terminal import announce_compilation, say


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
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", envvar="COMITY_ALLOW_HOSTS", help="Without keys, answer to this host name too."),
    ] = None,
    cors_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", envvar="COMITY_CORS_ORIGINS", help="A site whose pages may call from a browser."),
    ] = None,
    drop_unknown_attributes: Annotated[
        bool,
        Option(
            "--drop-unknown-attributes",
            envvar="COMITY_DROP_UNKNOWN_ATTRIBUTES",
            help="Leave Perspective attributes that the model lacks, such as SPAM, out of answers.",
        ),
    ] = False,
    timeout: Annotated[
        int,
        Option(
            min=1, metavar="SECONDS", envvar="COMITY_TIMEOUT", help="For a caller to send a body, or read an answer."
        ),
    ] = 20,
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

    settings = ServerOptions(
        model=model,
        rules=rules,
        keys=_entries(api_key),
        no_auth=no_auth,
        feedback=str(feedback) if feedback else None,
        public_url=public_url,
        allowed_hosts=_entries(allow_host),
        cors_origins=tuple(origin.lower().removesuffix("/") for origin in _entries(cors_origin)),
        drop_unknown_attributes=drop_unknown_attributes,
        timeout=timeout,
    )
    run(settings, host, port, workers, say, announce_compilation)


def _entries(items: list[str] | None) -> tuple[str, ...]:
    """Typer parts a variable at spaces, so "one, two" leaves a blank. Blanks alone are kept, to be refused."""
    entries = listing(items)
    return tuple(filter(None, entries)) or tuple(entries)
