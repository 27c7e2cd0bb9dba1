"""The pages for people: the workbench at `/`, and Swagger UI at `/docs`. Neither needs the internet."""

import asyncio
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import BaseModel

from rewardline_server.api.page import document
from rewardline_server.api.page.preview import Preview, TypedRequest, preview
from rewardline_server.api.page.settings import Offer, offer
from rewardline_server.api.request import ServiceRequest
from rewardline_server.api.routing import ServiceRoute

SWAGGER_FILES = ("swagger-ui-bundle.js", "swagger-ui.css")
# Relative addresses work behind a proxy that adds a prefix. `fetch` refuses one that inherits a key from the page's.
SWAGGER_PAGE = """<!doctype html>
<html lang="en">
<title>Rewardline API</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="swagger-ui"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>
  const url = new URL("openapi.json", location.origin + location.pathname).href;
  SwaggerUIBundle({ url, dom_id: "#swagger-ui", deepLinking: true });
</script>
"""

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
    service, needs_key = request.service, "authorization" in request.headers
    return await asyncio.to_thread(preview, body, query.url, needs_key, service.config, service.catalog)


@router.get("/preview/rewards")
async def offered_rewards(request: ServiceRequest) -> Offer:
    return offer(request.service.catalog)


@router.get("/docs")
async def swagger_ui() -> Response:
    return HTMLResponse(SWAGGER_PAGE)


@router.get("/docs/{name}")
async def swagger_file(name: str) -> Response:
    if name not in SWAGGER_FILES:
        raise HTTPException(404)
    return FileResponse(str(files("fastapi_swagger.resources") / name))
