"""The FastAPI app: which routes there are, and what stands in front of them."""

from importlib.metadata import version

from fastapi import FastAPI, Security
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

from rewardline_server.api import errors, routes
from rewardline_server.api.compat import nemo_gym, run_code, trainers
from rewardline_server.api.middleware import RequestMiddleware
from rewardline_server.api.page import routes as page_routes
from rewardline_server.scoring.service import Service

# The middleware checks the key, before a body is read and on every path. This declares it to OpenAPI.
API_KEY = HTTPBearer(scheme_name="api_key", description="The service's REWARDLINE_API_KEY", auto_error=False)


def create_app(service: Service, api_key: str | None) -> ASGIApp:
    """The caller starts and closes the service."""
    app = FastAPI(
        title="Rewardline",
        summary="Rewards for RL on language models.",
        version=version("rewardline"),
        docs_url=None,
        redoc_url=None,
        exception_handlers={HTTPException: errors.handle_routing_error},
        responses={"4XX": {"model": errors.ErrorBody, "description": "The request was refused"}},
    )
    routers = [routes.router, trainers.router, nemo_gym.router, page_routes.router]
    if service.config.run_code:
        routers.append(run_code.router)
    for router in routers:
        app.include_router(router, dependencies=[Security(API_KEY)])
    app.include_router(routes.probes)
    every_route = [route for router in (app.router, routes.probes, *routers) for route in router.routes]
    return RequestMiddleware(app, [each for each in every_route if isinstance(each, Route)], service, api_key)
