//! Posts each tenant's lines to an HTTP endpoint, gzipped and in order. A tenant that gets 503s is
//! retried and holds up no other, and a batch that gets a 413 is halved. Each line of standard input is a
//! tenant, a tab and the text. It exits 0 only if every line was stored.
//!
//! `cargo run --no-default-features --example tenant_http -- http://127.0.0.1:8080/ingest < lines`

#[path = "support/input.rs"]
mod input;

use std::io::Write;
use std::time::Duration;

use batchwright::accumulator::Refusal;
use batchwright::accumulator::framed::{Batcher, Limits, Lines, Policy, Reply, Request};
use batchwright::pool::BufferPool;
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

type Http = Client<HttpConnector, Full<Bytes>>;

#[tokio::main]
async fn main() -> Result<(), Refusal> {
    let url = std::env::args().nth(1).ok_or("usage: tenant_http URL")?;
    if !url.starts_with("http://") || url.contains(['?', '#']) {
        return Err("the URL must start with http:// and have no query".into());
    }
    let http = Client::builder(hyper_util::rt::TokioExecutor::new()).build_http();

    let limits = Limits {
        linger: Duration::from_millis(50),
        stream_bytes: 4 << 20,
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::new(Lines, limits, BufferPool::new(64 << 20));
    let policy = Policy {
        in_flight: 32,
        ..Policy::default()
    };
    let driver = tokio::spawn(drainer.run(policy, move |request| {
        post(http.clone(), url.clone(), request)
    }));

    // Standard input blocks. A task would call `append_async`.
    let read = tokio::task::block_in_place(|| {
        input::for_each_line(100 << 10, |number, line| -> Result<(), Refusal> {
            let fields = str::from_utf8(line).ok().and_then(|it| it.split_once('\t'));
            let (tenant, text) =
                fields.ok_or_else(|| format!("line {number} is not UTF-8 with a tab"))?;
            Ok(batcher
                .append(tenant, text, Duration::from_secs(60))
                .map(drop)?)
        })
    });
    batcher.close();
    let sent = driver.await?;
    let stats = batcher.stats();
    println!(
        "stored {} lines, after {} retries and {} splits",
        stats.delivered_items, stats.retries, stats.splits
    );
    read.and(sent.map_err(Into::into))
}

async fn post(http: Http, url: String, request: Request<Lines>) -> Result<Reply, Refusal> {
    let tenant = utf8_percent_encode(request.stream(), NON_ALPHANUMERIC);
    let head =
        hyper::Request::post(format!("{url}?tenant={tenant}")).header("Content-Encoding", "gzip");
    // All sends share the driver's task, so long work belongs elsewhere.
    let body = tokio::task::spawn_blocking(move || {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(request.bytes()).and_then(|()| gzip.finish())
    });
    let response = match http.request(head.body(body.await??.into())?).await {
        Err(error) if error.is_connect() => {
            return Ok(Reply::Retry(format!("cannot connect to {url}")));
        }
        // After any other error the server may have the lines, so they are not sent again.
        response => response?,
    };
    let (status, pause) = (response.status(), response.headers().get("Retry-After"));
    let pause = pause.and_then(|it| it.to_str().ok()?.parse().ok());
    // The status says all. Reading the rest only lets the connection be used again.
    let _ = Limited::new(response.into_body(), 64 << 10).collect().await;
    Ok(match (status.as_u16(), pause) {
        (200..300, _) => Reply::Done(()),
        (413, _) => Reply::TooLarge,
        (429 | 503, Some(seconds)) => Reply::RetryAfter(Duration::from_secs(seconds)),
        (429 | 503, None) => Reply::Retry(status.to_string()),
        (300..500, _) => Reply::Reject(status.to_string()),
        _ => return Err(status.to_string().into()),
    })
}
