"""Swagger UI at `/docs`, in a real browser that cannot reach the internet."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_it_needs_no_internet_and_sends_a_key(browser, strict):
    with browser.new_page(http_credentials={"username": "me", "password": "sesame"}) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"{strict.url}/docs")
        page.get_by_role("button", name="Authorize").click()
        dialog = page.locator(".modal-ux")
        dialog.locator("#auth-bearer-value").fill("sesame")
        dialog.locator("form:has(#auth-bearer-value) button.authorize").click()
        dialog.locator(".close-modal").click()

        page.locator('[data-path="/score"]').click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response("**/score") as answered:
            page.get_by_role("button", name="Execute").click()
        assert answered.value.request.headers["authorization"] == "Bearer sesame"
        expect(page.locator(".live-responses-table .response .response-col_status")).to_have_text("200")
    assert all(url.startswith(strict.url) for url in requested)


def test_it_works_with_the_key_in_the_address(browser, strict):
    with browser.new_page() as page:
        page.goto(strict.url.replace("://", "://me:sesame@") + "/docs")
        page.locator('[data-path="/score"]').click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response("**/score") as answered:
            page.get_by_role("button", name="Execute").click()
        assert answered.value.status == 200


def test_only_swaggers_files_are_served(service):
    assert service.http.get("/docs/__init__.py").status_code == 404
