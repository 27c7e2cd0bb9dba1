"""The workbench: one document, which may run its own script and talk to its own service, and nothing else."""

from functools import cache
from importlib.resources import files
from string import Template

from starlette.responses import HTMLResponse

from rewardline.internal.config import parse_yaml
from rewardline.pages import assets

ASSETS = files(__package__) / "assets"
SCRIPTS = ("service.js", "draft.js", "form.js", "result.js", "figures.js", "start.js")


def response() -> HTMLResponse:
    html, policy = _build()
    return HTMLResponse(html, headers={"content-security-policy": policy})


@cache
def _build() -> tuple[str, str]:
    script, style = assets.script(ASSETS, *SCRIPTS), assets.style(ASSETS)
    examples = parse_yaml((ASSETS / "examples.yaml").read_text("utf-8"))
    html = Template((ASSETS / "page.html").read_text("utf-8")).substitute(
        script=script, style=style, examples=assets.embedded_json(examples)
    )
    policy = (
        f"default-src 'none'; script-src {assets.policy_hash(script)}; style-src {assets.policy_hash(style)}; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return html, policy
