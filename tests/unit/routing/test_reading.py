import pytest

from engine.errors import BadInput
from engine.routing import reading

FORM = "application/x-www-form-urlencoded"
AS_COPIED = """curl 'https://Shop.test:8443/a b?q=é#top' \\
  -H 'Accept: text/html; charset=utf-8' -sSkXPUT --compressed -o /dev/null -b $'a=1; b=2' | jq ."""


@pytest.mark.parametrize(
    ("text", "method", "url", "headers"),
    [
        ("shop.test", "GET", "http://shop.test/", {}),
        ("/orders?a=1", "GET", "http://localhost/orders?a=1", {}),
        ("post HTTPS://shop.test/a;b=1 HTTP/1.1", "POST", "https://shop.test/a;b=1", {}),
        ("GET a.test/; X-A: 1; q=2;X-B:", "GET", "http://a.test/", {"X-A": "1; q=2", "X-B": ""}),
        ("bücher.test/", "GET", "http://xn--bcher-kva.test/", {}),
        ("[::1]:8000", "GET", "http://[::1]:8000/", {}),
        ("$ curl -d x=1 --url a.test", "POST", "http://a.test/", {"Content-Type": FORM}),
        (
            "curl -d 1 -H 'content-type: a/b' a.test",
            "POST",
            "http://a.test/",
            {"content-type": "a/b"},
        ),
        ("curl --max-filesize 9 'a.test/?$top=1' as ann", "GET", "http://a.test/?$top=1", {}),
        ("curl -G -d x=1 a.test/b", "GET", "http://a.test/b?x=1", {}),
        ("curl -Iu a:b a.test", "HEAD", "http://a.test/", {"Authorization": "Basic YTpi"}),
        (
            AS_COPIED,
            "PUT",
            "https://Shop.test:8443/a%20b?q=%C3%A9",
            {"Accept": "text/html; charset=utf-8", "Cookie": "a=1; b=2"},
        ),
    ],
)
def test_requests_as_people_write_them(text, method, url, headers):
    request = reading.parse(text)

    assert (request.method, request.url, dict(request.headers)) == (method, url, headers)


def test_a_request_reads_back_as_it_is_shown():
    text = "PUT https://a.test/b?c=d; X-A: 1 as ann from 10.0.0.1"

    assert str(reading.parse(text)) == text


@pytest.mark.parametrize(
    "text",
    ["", "ftp://a.test/", "http:///a", "a.test:99999/", "a b c", "curl 'a", "curl -s", "a/" * 9000],
)
def test_what_is_no_request_is_refused(text):
    with pytest.raises(BadInput):
        reading.parse(text)


@pytest.mark.parametrize("text", ['curl -H "apikey: $KEY" a.test', "curl ${PROXY}/orders"])
def test_a_shell_variable_is_refused_and_not_taken_as_the_value(text):
    with pytest.raises(BadInput, match="shell variable"):
        reading.parse(text)


def test_curl_is_no_method():
    assert reading.request("a.test/orders", "curl").method == "GET"


def test_credentials_are_not_shown():
    request = reading.parse("me:hunter2@a.test/?apikey=s3cret&page=2; X-Api-Key: t0ken")
    shown = f"{request} {request.to_json()}"

    assert [word for word in ("hunter2", "bWU6", "s3cret", "t0ken") if word in shown] == []
    assert "page=2" in shown


def test_a_file_names_its_bad_line_and_not_the_secret_in_it():
    text = "# shop\r\n\r\nGET a.test/\r\ncurl -H 'apikey s3cret: x' a.test\r\n"

    with pytest.raises(BadInput, match=r"requests\.txt:4: The header 'apikey' cannot be read"):
        list(reading.lines(text, "requests.txt"))
