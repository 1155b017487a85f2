import pandas as pd
import pytest

from am_assets.report.blocks import Heading, Rows, Section, Text
from am_assets.report.page import write_page
from am_assets_tests.support import am

ODD = "=1+1 \"it's\" </script><script>document.title='run'</script><img src=x>"


def opened(browser, path, width):
    """The page, and whatever went wrong or was fetched while it loaded."""
    page, faults = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "request",
        lambda r: r.url.startswith(("data:", "blob:")) or r.is_navigation_request() or faults.append(r.url),
    )
    page.goto(path.as_uri(), timeout=120_000)
    return page, faults


def test_users_text_stays_text_in_a_page_and_its_csv(browser, tmp_path):
    blocks = [Heading(ODD), Text(ODD), Rows("welds", pd.DataFrame({"weld_id": [ODD]}), ODD)]
    write_page(tmp_path / "page.html", ODD, [Section(ODD, ODD, "good", blocks)])
    page, faults = opened(browser, tmp_path / "page.html", 1200)
    assert (page.title(), page.inner_text("td"), faults) == (ODD, ODD, [])
    with page.expect_download() as download:
        page.click("a[download]")
    assert pd.read_csv(download.value.path()).weld_id[0] == f"'{ODD}"


@pytest.mark.slow
def test_every_page_loads_offline_and_fits_a_phone(browser, demo_copy, tutorial_files):
    am(
        "predict",
        "part",
        tutorial_files / "new_design.stl",
        "--out",
        demo_copy / "reports/new",
        lake=demo_copy,
    )
    paths = sorted((demo_copy / "reports").rglob("*.html"))
    assert {path.parent.name for path in paths} == {"reports", "prints", "models", "new"}
    for path in paths:
        page, faults = opened(browser, path, 390)
        assert page.locator(".finding").count() and page.locator(".simulated").count(), path
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), path
        assert page.locator("a[download]").count(), path
        for link in page.locator("a:not([download]):not([href^='#'])").all():
            assert (path.parent / link.get_attribute("href")).exists(), path
        assert faults == [], path
        page.close()
