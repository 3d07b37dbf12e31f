"""The discovery document, from which Google's clients build themselves."""

import functools
from typing import Any

import msgspec

from comity.server import perspective

_METHODS = {
    "analyze": (perspective.AnalyzeCommentRequest, perspective.AnalyzeCommentResponse),
    "suggestscore": (perspective.SuggestCommentScoreRequest, perspective.SuggestCommentScoreResponse),
}
_PARAMETERS = "key alt fields prettyPrint quotaUser callback access_token oauth_token $.xgafv"


def document(root_url: str) -> dict[str, Any]:
    methods = {
        name: {
            "id": f"commentanalyzer.comments.{name}",
            "path": f"v1alpha1/comments:{name}",
            "flatPath": f"v1alpha1/comments:{name}",
            "httpMethod": "POST",
            "parameters": {},
            "parameterOrder": [],
            "request": {"$ref": request.__name__},
            "response": {"$ref": response.__name__},
        }
        for name, (request, response) in _METHODS.items()
    }
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": "commentanalyzer:v1alpha1",
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "title": "comity, in the protocol of the Perspective API",
        "protocol": "rest",
        "rootUrl": root_url,
        "baseUrl": root_url,
        "servicePath": "",
        "batchPath": "batch",
        "parameters": {
            name: {"type": "boolean" if name == "prettyPrint" else "string", "location": "query"}
            for name in _PARAMETERS.split()
        },
        "schemas": _schemas(),
        "resources": {"comments": {"methods": methods}},
    }


@functools.cache
def _schemas() -> dict[str, Any]:
    kinds = [kind for pair in _METHODS.values() for kind in pair]
    _, schemas = msgspec.json.schema_components(kinds, ref_template="{name}")
    return {name: {"id": name, **_plain(schema)} for name, schema in schemas.items()}


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """A JSON schema in the older dialect of discovery documents, which has no unions."""
    if "anyOf" in schema:
        return _plain(next(choice for choice in schema["anyOf"] if choice.get("type") != "null"))
    result: dict[str, Any] = {key: schema[key] for key in ("type", "$ref") if key in schema}
    result |= {key: _plain(schema[key]) for key in ("items", "additionalProperties") if key in schema}
    return result | (
        {"properties": {name: _plain(part) for name, part in schema["properties"].items()}}
        if "properties" in schema
        else {}
    )
