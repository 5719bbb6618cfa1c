//! A timeline of ops, replays and live bytes, for Perfetto or `chrome://tracing`.

use std::borrow::Cow;
use std::cell::RefCell;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use opforge_kernels::memory::{Account, Ledger};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Error, Result, scoped};

/// Collects what threads do while they record into it. A clone is the same trace.
///
/// ```
/// use opforge::trace::{Kind, Trace};
/// use opforge::{Tensor, recompute};
///
/// let x = Tensor::scalar(1.0_f32)?.requiring_grad()?;
/// let trace = Trace::new();
/// trace.record("main", || recompute(|| x.exp()?.sin())?.backward())?;
/// let replayed: Vec<_> = trace.events().into_iter().filter(|event| event.kind() == Kind::Replay).collect();
/// assert_eq!(replayed.len(), 1);
/// assert_eq!(replayed[0].name(), "exp");
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trace {
    start: Instant,
    events: Arc<Mutex<Vec<Event>>>,
}

/// What an [`Event`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A formula or a kernel, called by the user or by a composite rule.
    Op,
    /// The gradient of an op.
    Backward,
    /// An op that ran again, to remake a dropped tensor.
    Replay,
    /// A budget dropped the result of this op.
    Evict,
    /// An action of a pipeline schedule.
    Action,
}

/// One thing that happened.
#[derive(Clone, Debug)]
pub struct Event {
    kind: Kind,
    name: Cow<'static, str>,
    lane: Arc<str>,
    start: Duration,
    duration: Duration,
    live_bytes: usize,
}

impl Event {
    /// What it is.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The op or action.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name under which its thread was recording.
    pub fn lane(&self) -> &str {
        &self.lane
    }

    /// How long after [`Trace::new`] it began.
    pub fn start(&self) -> Duration {
        self.start
    }

    /// How long it took.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The activation bytes that were alive when it ended, in the ledger that was current when recording began.
    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }
}

/// An event for another process, timed from an instant that both know.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Portable(#[serde(with = "PortableKind")] Kind, String, Duration, Duration, usize);

/// Keeps serde out of the public API.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Kind")]
enum PortableKind {
    Op,
    Backward,
    Replay,
    Evict,
    Action,
}

struct Lane {
    trace: Trace,
    name: Arc<str>,
    ledger: Ledger,
}

thread_local! {
    static LANE: RefCell<Option<Lane>> = const { RefCell::new(None) };
}

impl Trace {
    /// An empty trace, whose clock starts now.
    pub fn new() -> Self {
        Self { start: Instant::now(), events: Arc::default() }
    }

    /// Runs `body`, and records what this thread does in the lane of this name.
    pub fn record<R>(&self, lane: &str, body: impl FnOnce() -> R) -> R {
        scoped::with(&LANE, Some(Lane { trace: self.clone(), name: lane.into(), ledger: Ledger::current() }), body)
    }

    /// The events so far, in the order in which they ended.
    pub fn events(&self) -> Vec<Event> {
        self.lock().clone()
    }

    /// The trace in Chrome's JSON format.
    pub fn to_json(&self) -> String {
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let (events, mut records) = (self.lock(), Vec::new());
        let mut lanes: Vec<&str> = events.iter().map(Event::lane).collect();
        lanes.sort_unstable_by_key(|lane| (lane.len(), *lane));
        lanes.dedup();
        for (id, lane) in lanes.iter().enumerate() {
            records.push(json!({ "ph": "M", "name": "process_name", "pid": id, "args": { "name": lane } }));
            for Event { kind, name, start, duration, live_bytes, .. } in
                events.iter().filter(|event| event.lane() == *lane)
            {
                let (category, end) = (format!("{kind:?}").to_lowercase(), micros(*start + *duration));
                let name = if matches!(kind, Kind::Replay | Kind::Evict) {
                    format!("{category} {name}")
                } else {
                    name.to_string()
                };
                let (start, duration) = (micros(*start), micros(*duration));
                records.push(json!({ "ph": "X", "name": name, "cat": category, "pid": id, "tid": id, "ts": start, "dur": duration }));
                records.push(
                    json!({ "ph": "C", "name": "live bytes", "pid": id, "ts": end, "args": { "bytes": live_bytes } }),
                );
            }
        }
        json!({ "traceEvents": records }).to_string()
    }

    /// Writes [`Trace::to_json`] to a file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        std::fs::write(&path, self.to_json()).map_err(|error| Error::from(error).context(path.as_ref().display()))
    }

    /// A lane's events from `epoch` on.
    pub(crate) fn export(&self, lane: &str, epoch: Instant) -> Vec<Portable> {
        let portable = |event: &Event| {
            let start = (self.start + event.start).checked_duration_since(epoch)?;
            Some(Portable(event.kind, event.name.to_string(), start, event.duration, event.live_bytes))
        };
        self.lock().iter().filter(|event| event.lane() == lane).filter_map(portable).collect()
    }

    pub(crate) fn import(&self, lane: &str, events: Vec<Portable>, epoch: Instant) {
        let (lane, offset) = (Arc::<str>::from(lane), epoch.saturating_duration_since(self.start));
        self.lock().extend(events.into_iter().map(|Portable(kind, name, start, duration, live_bytes)| {
            let (name, lane, start) = (name.into(), lane.clone(), offset.saturating_add(start));
            Event { kind, name, lane, start, duration, live_bytes }
        }));
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Event>> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Trace {
    fn default() -> Self {
        Self::new()
    }
}

/// Runs `body` as an event, if this thread is recording.
#[inline]
pub(crate) fn span<R>(kind: Kind, name: impl Into<Cow<'static, str>>, body: impl FnOnce() -> R) -> R {
    let started = LANE.with_borrow(Option::is_some).then(Instant::now);
    let result = body();
    if let Some(started) = started {
        add(kind, name.into(), started);
    }
    result
}

pub(crate) fn instant(kind: Kind, name: &'static str) {
    span(kind, name, || ());
}

fn add(kind: Kind, name: Cow<'static, str>, started: Instant) {
    LANE.with_borrow(|lane| {
        let Some(Lane { trace, name: lane, ledger }) = lane else { return };
        let (start, duration, live_bytes) =
            (started.saturating_duration_since(trace.start), started.elapsed(), ledger.live(Account::Activations));
        trace.lock().push(Event { kind, name, lane: lane.clone(), start, duration, live_bytes });
    });
}
