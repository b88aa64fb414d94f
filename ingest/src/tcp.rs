//! Records as lines over TCP, on connections that Weir accepts or makes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Buf;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use crate::connection::{Context, Flow, Reader};
use crate::delivery::Sent;
use crate::listen::{Connection, say_last};
use crate::{Counts, Failure, Framing, Result};

const PATIENCE: Duration = Duration::from_secs(20);
const KEEPALIVE_EVERY: Duration = Duration::from_secs(2);
/// A connection that lasts this long has worked, even if it brought nothing.
const STEADY: Duration = Duration::from_secs(2);

pub(crate) async fn serve(context: Arc<Context>, connection: Connection, mut acks: bool) {
    let (input, mut output) = tokio::io::split(connection);
    let mut reader = Reader::new(input, &context);
    let (sender, mut sent) = mpsc::channel::<Sent>(256);
    let answer = async {
        let mut total = Counts::default();
        while let Some(sent) = sent.recv().await {
            total.add(sent.stored().await?);
            // A sender that does not read its acknowledgements still has its records stored.
            acks = acks && context.answer(&mut output, format!("ack {total}\n").as_bytes()).await;
        }
        Ok(total)
    };
    let last_word = match tokio::try_join!(receive(&context, &mut reader, sender, true), answer) {
        Ok((Some(Flow::Finished), total)) => format!("ok {total}\n"),
        Ok((Some(_), total)) => format!("error the connection was cut short after {total}\n"),
        Ok((None, _)) => return,
        Err(error) => format!("error {error}\n"),
    };
    say_last(&mut reader.input.unsplit(output), last_word.as_bytes()).await;
}

/// Reads from a server that sends lines, until the connection ends.
pub(crate) async fn subscribe(context: &Context, address: &str) -> Result<(), Failure> {
    let Some(connection) = context.inlet.stop.run_until_cancelled(connect(address)).await else { return Ok(()) };
    let (sender, mut sent) = mpsc::channel::<Sent>(256);
    let read = async {
        let (mut reader, began) = (Reader::new(connection?, context), Instant::now());
        context.inlet.report(None);
        let store = async {
            while let Some(sent) = sent.recv().await {
                let counts = sent.stored().await?;
                if counts.stored + counts.repeats + counts.filtered > 0 || began.elapsed() > STEADY {
                    context.works();
                }
            }
            Ok(())
        };
        tokio::try_join!(receive(context, &mut reader, sender, false), store)
    };
    let failure =
        read.await.map_or_else(|error: crate::Error| error.into(), |_| Failure::new("the connection has ended"));
    Err(failure.within(format!("no connection to {address}")))
}

async fn connect(address: &str) -> std::io::Result<TcpStream> {
    let connection = tokio::time::timeout(PATIENCE, TcpStream::connect(address)).await??;
    // Weir only listens, so nothing else would show that the server has vanished.
    SockRef::from(&connection)
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(PATIENCE).with_interval(KEEPALIVE_EVERY))?;
    Ok(connection)
}

/// Sends lines on a connection of their own. The server's close is their acknowledgement, unless it says `error`.
pub(crate) async fn send(address: &str, lines: &[u8]) -> Result<(), Failure> {
    let (mut connection, mut answer) = (connect(address).await?, Vec::new());
    let exchange = async {
        connection.write_all(lines).await?;
        connection.shutdown().await?;
        (&mut connection).take(crate::MAX_RECORD as u64).read_to_end(&mut answer).await
    };
    tokio::time::timeout(PATIENCE, exchange).await??;
    let refusal = String::from_utf8_lossy(&answer)
        .lines()
        .find(|line| line.starts_with("error"))
        .map(|line| format!("it answers {line:.200}"));
    refusal.map_or(Ok(()), |refusal| Err(Failure::new(refusal)))
}

/// Returns how the input ended, or `None` if it was not meant for Weir. Only a sender that `is_client` ends its last
/// record by closing. A server does that when it fails.
async fn receive(
    context: &Context,
    reader: &mut Reader<'_, impl AsyncRead + Unpin>,
    sent: mpsc::Sender<Sent>,
    is_client: bool,
) -> Result<Option<Flow>> {
    let (mut delivery, mut vetted) = (context.delivery(Framing::Lines), false);
    loop {
        let (flow, turn) = reader.fill(Duration::MAX, context.plan.longest_record()).await;
        let flow = if flow == Flow::Finished && !is_client { Flow::Cut } else { flow };
        if !vetted && is_http(&reader.buffer) {
            return Ok(None);
        }
        let used = delivery.decode(&reader.buffer, flow == Flow::Finished).await?;
        vetted |= used > 0;
        reader.buffer.advance(used);
        if flow == Flow::Cut && !reader.buffer.is_empty() {
            delivery.decoder.reject("the connection was cut within this record", &reader.buffer);
        }
        let batch = delivery.hand_over().await?;
        drop(turn);
        if sent.send(batch).await.is_err() || flow != Flow::Open {
            return Ok(Some(flow));
        }
    }
}

/// A web page can make a browser send a request, with lines of its choosing, to any local port.
fn is_http(start: &[u8]) -> bool {
    let methods = ["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH", "CONNECT", "TRACE", "PRI"];
    let target = methods.iter().find_map(|method| start.strip_prefix(method.as_bytes())?.strip_prefix(b" "));
    target.is_some_and(|target| [&b"/"[..], b"* ", b"http"].iter().any(|opening| target.starts_with(opening)))
}
