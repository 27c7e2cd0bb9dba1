"""The pages for people: the workbench at `/`, and Swagger UI at `/docs`. Neither needs the internet."""

import asyncio
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from pydantic import BaseModel

from rewardline_server.api.page import document
from rewardline_server.api.page.preview import Preview, TypedRequest, preview
from rewardline_server.api.request import ServiceRequest
from rewardline_server.api.routing import ServiceRoute

SWAGGER_FILES = ("swagger-ui-bundle.js", "swagger-ui.css")

router = APIRouter(route_class=ServiceRoute, include_in_schema=False)


@router.get("/")
async def workbench() -> Response:
    return document.response()


class PreviewQuery(BaseModel):
    url: str
    """The service's address as the browser knows it. It is only written into the snippets."""


@router.post("/preview")
async def preview_request(
    body: TypedRequest, query: Annotated[PreviewQuery, Query()], request: ServiceRequest
) -> Preview:
    reasoning, needs_key = request.service.config.reasoning.build(), "authorization" in request.headers
    return await asyncio.to_thread(preview, body, query.url, needs_key, reasoning)


@router.get("/docs")
async def swagger_ui() -> Response:
    # Relative addresses still work behind a proxy that adds a prefix.
    return get_swagger_ui_html(
        title="Rewardline API",
        openapi_url="openapi.json",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="data:,",
    )


@router.get("/docs/{name}")
async def swagger_file(name: str) -> Response:
    if name not in SWAGGER_FILES:
        raise HTTPException(404)
    return FileResponse(str(files("fastapi_swagger.resources") / name))
