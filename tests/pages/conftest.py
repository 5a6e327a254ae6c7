import pytest


@pytest.fixture
def visit(browser):
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))

    def go(path):
        page.goto(f"file://{path}", timeout=120_000)
        return page

    yield go
    assert len({url for url in requests if not url.startswith("blob:")}) == 1 and not complaints
    page.close()
