"""comity serve, comity review."""

import functools
import secrets
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Option

from comity.cli import options
from comity.cli.options import ModelName, Text, listing, ruled_model, with_groups
from comity.cli.terminal import announce_compilation, progress_bar, say
from comity.errors import DataError, SettingsError
from comity.server.options import ServerOptions

Port = Annotated[int, Option(min=1, max=65535, metavar="N", envvar="COMITY_PORT")]
PublicUrl = Annotated[
    str | None, Option(metavar="URL", envvar="COMITY_PUBLIC_URL", help="The address that clients use, behind a proxy.")
]
ReviewKeys = Annotated[
    list[str] | None,
    Option(
        metavar="KEY",
        envvar="COMITY_REVIEW_KEYS",
        help="Moderators' keys. Default: a random one, kept beside the feedback file. Safer set as COMITY_REVIEW_KEYS.",
    ),
]


@with_groups(rules=options.rules)
def serve(
    rules: dict[str, Any],
    model: ModelName = "default",
    host: Annotated[
        str,
        Option(metavar="ADDRESS", envvar="COMITY_HOST", help="Any but a loopback address needs keys, or --no-auth."),
    ] = "127.0.0.1",
    port: Port = 8000,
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
    review: Annotated[
        bool,
        Option(
            "--review", envvar="COMITY_REVIEW", help="Store texts that are flagged, unsure or not judged, for review."
        ),
    ] = False,
    review_key: ReviewKeys = None,
    review_limit: Annotated[
        int,
        Option(
            min=1, max=2**62, metavar="N", envvar="COMITY_REVIEW_LIMIT", help="Texts that may wait. The worst are kept."
        ),
    ] = ServerOptions.review_limit,
    review_days: Annotated[
        float, Option(metavar="DAYS", envvar="COMITY_REVIEW_DAYS", help="Erase a text that has waited this long.")
    ] = ServerOptions.review_days,
    public_url: PublicUrl = None,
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
      comity serve --feedback feedback.db --review
      COMITY_API_KEYS=secret comity serve --host 0.0.0.0 --workers 4 --feedback feedback.db --model live.comity
    """
    from comity.server.running import run

    if review and not feedback:
        raise SettingsError("--review needs a file for the queue and the decisions. Add --feedback FILE.")
    settings = ServerOptions(
        model=model,
        rules=rules,
        keys=_entries(api_key),
        no_auth=no_auth,
        feedback=str(feedback) if feedback else None,
        review_limit=review_limit,
        review_days=review_days,
        public_url=public_url,
        allowed_hosts=_entries(allow_host),
        cors_origins=tuple(origin.lower().removesuffix("/") for origin in _entries(cors_origin)),
        drop_unknown_attributes=drop_unknown_attributes,
        timeout=timeout,
    )
    if review:
        settings = _with_review_keys(settings, review_key)

    def ready(url: str) -> None:
        say(f"Serving {settings.model_source} at {url}, with feedback {'on' if feedback else 'off'}.")
        if review:  # a server's log is no place for a key
            _invite(settings, url, is_generated=not review_key, shows_key=sys.stderr.isatty())

    run(settings, host, port, workers, ready, announce_compilation)


@with_groups(rules=options.rules, reading=options.reading)
def review(
    rules: dict[str, Any],
    reading: dict[str, Any],
    files: Annotated[
        list[str] | None,
        Argument(metavar="[FILE...]", help="Files, globs or folders to queue. With none, go on with the queue."),
    ] = None,
    text: Text = None,
    model: ModelName = "default",
    feedback: Annotated[
        Path, Option(metavar="FILE", envvar="COMITY_FEEDBACK", help="The SQLite file for the queue and the decisions.")
    ] = Path("feedback.db"),
    host: Annotated[
        str, Option(metavar="ADDRESS", envvar="COMITY_HOST", help="0.0.0.0 lets other machines and phones in.")
    ] = "127.0.0.1",
    port: Port = 8000,
    review_key: ReviewKeys = None,
    public_url: PublicUrl = None,
) -> None:
    """Moderate a backlog in the browser, or label it to teach the model.

    \b
    Examples:
      comity review comments.csv
      comity review 'dump/*.jsonl.gz' --text body --model live.comity --feedback forum.db
    """
    from comity.files.locations import find_files
    from comity.server.running import run

    if not (files or feedback.is_file()):
        raise DataError(f"There is no queue in {feedback} yet. Name a file to review: comity review comments.csv")
    if "-" in (files or ()):
        raise SettingsError("A review needs a file, not standard input. Save the texts first.")
    if files:
        find_files(files)  # a mistyped name should leave no files behind
    settings = ServerOptions(model=model, rules=rules, feedback=str(feedback), scores=False, public_url=public_url)
    settings = _with_review_keys(settings, review_key)
    ready = functools.partial(_invite, settings, is_generated=not review_key, shows_key=True)
    run(settings, host, port, 1, ready, functools.partial(_queue, settings, files or [], text or [], reading))


def _queue(settings: ServerOptions, files: list[str], text: list[str], reading: dict[str, Any]) -> None:
    from comity.files.formats import ReadOptions
    from comity.review.backlog import queue_files
    from comity.review.database import Database
    from comity.review.queue import Queue

    announce_compilation()
    if not (files and settings.feedback):
        return
    model = ruled_model(settings.model_source, settings.rules)
    with Database(settings.feedback) as database, progress_bar() as progress:
        notes = queue_files(Queue(database), model, files, text, ReadOptions(**reading), progress)
    say("\n".join([*notes, f"The queue and your decisions are kept in {settings.feedback}."]))


def _with_review_keys(settings: ServerOptions, given: list[str] | None) -> ServerOptions:
    """Failing any, with a random one that outlasts a restart, so that moderators stay signed in."""
    if given:
        return replace(settings, review_keys=_entries(given))
    file = _key_file(settings)
    if not (file.exists() and file.stat().st_size):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
        file.write_text(secrets.token_urlsafe(18) + "\n")
    return replace(settings, review_keys=(file.read_text(errors="replace").strip(),))


def _key_file(settings: ServerOptions) -> Path:
    return Path(f"{settings.feedback}.key")


def _invite(settings: ServerOptions, url: str, *, is_generated: bool, shows_key: bool) -> None:
    page = f"{(settings.public_url or url).rstrip('/')}/review"
    if is_generated and shows_key:  # a browser sends nothing that follows the "#"
        say(f"Review at {page}#key={quote(settings.review_keys[0])}")
    else:
        say(f"Review at {page}, with {f'the key in {_key_file(settings)}' if is_generated else 'a review key'}.")


def _entries(items: list[str] | None) -> tuple[str, ...]:
    """Typer parts a variable at spaces, so "one, two" leaves a blank. Blanks alone are kept, to be refused."""
    entries = listing(items)
    return tuple(filter(None, entries)) or tuple(entries)
