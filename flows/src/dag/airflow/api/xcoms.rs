//! XComs. A value is kept as the text of its JSON, with the environment's secrets concealed.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use musher::RunHandle;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Caller, Params, Refusal, Served, check_size};
use crate::dag::airflow::runs;
use crate::dag::run::contract::{FORGET, PUSH, Part, Push, SELECT, Selected, Selection, TryId};
use crate::secrets::{Vault, reveal};

/// Stands for any task or any key, which Airflow 2 lets a pull leave open.
const ANY: &str = "__musher_any__";
/// Airflow's `max_map_length`.
const MAP_LENGTH_MAX: u32 = 1024;

pub(super) fn routes() -> Router<Served> {
    let route = get(read).head(count).post(push).delete(forget);
    Router::new().route("/xcoms/{dag}/{run}/{task}/{*key}", route)
}

#[derive(Deserialize)]
struct Place {
    dag: String,
    run: String,
    task: String,
    key: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    map_index: Option<u32>,
    mapped_length: Option<u32>,
    include_prior_dates: bool,
    start: Option<i64>,
    stop: Option<i64>,
    step: Option<i64>,
}

#[derive(Serialize)]
struct Found {
    key: String,
    value: Box<RawValue>,
}

/// A key may have slashes, so what follows it in the path is told apart here.
async fn read(
    caller: Caller,
    Path(mut place): Path<Place>,
    Params(options): Params<Options>,
) -> Result<Response, Refusal> {
    let path = place.key.clone();
    if let Some(key) = path.strip_suffix("/slice") {
        place.key = key.into();
        let values = place.slice(&caller, &options).await?.into_iter().map(open);
        return Ok(Json(values.collect::<Result<Vec<_>, _>>()?).into_response());
    }
    if let Some((key, offset)) = path.rsplit_once("/item/")
        && let Ok(offset) = offset.parse()
    {
        place.key = key.into();
        let item = place.item(&caller, offset).await?.ok_or_else(|| place.missing())?;
        return Ok(Json(open(item)?).into_response());
    }
    let found = place.one(&caller, &options).await?.ok_or_else(|| place.missing())?;
    Ok(Json(Found { key: path, value: open(found)? }).into_response())
}

async fn count(caller: Caller, Path(place): Path<Place>) -> Result<impl IntoResponse, Refusal> {
    let total = match place.find(&caller).await? {
        Some(run) => place.select(&run, Part::Range(0, 0)).await?.total,
        None => 0,
    };
    Ok([(header::CONTENT_RANGE, format!("map_indexes {total}"))])
}

async fn push(
    caller: Caller,
    Path(place): Path<Place>,
    Params(options): Params<Options>,
    body: String,
) -> Result<StatusCode, Refusal> {
    let TryId { instance, number } = place.own_try(&caller, &options)?;
    let length_max = std::env::var("AIRFLOW__CORE__MAX_MAP_LENGTH").ok();
    let length_max = length_max.and_then(|it| it.parse().ok()).unwrap_or(MAP_LENGTH_MAX);
    if let Some(length) = options.mapped_length.filter(|length| *length > length_max) {
        let message = format!(
            "the result has {length} items, and a task is mapped over at most {length_max}; raise \
             AIRFLOW__CORE__MAX_MAP_LENGTH"
        );
        return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
    }
    // The client sends `None` as no body at all.
    let json = serde_json::from_str(if body.is_empty() { "null" } else { &body });
    let json = json.map_err(|it| Refusal::new(StatusCode::BAD_REQUEST, it.to_string()))?;
    let push = Push {
        task: instance.task,
        map_index: instance.map_index,
        try_number: number,
        value: stored(&caller, &place.key, json)?,
        key: place.key,
        length: options.mapped_length,
    };
    caller.run().update(PUSH, push).await?;
    Ok(StatusCode::CREATED)
}

async fn forget(
    caller: Caller,
    Path(place): Path<Place>,
    Params(options): Params<Options>,
) -> Result<StatusCode, Refusal> {
    caller.run().update(FORGET, (place.own_try(&caller, &options)?, place.key)).await?;
    Ok(StatusCode::OK)
}

impl Place {
    async fn one(&self, caller: &Caller, options: &Options) -> Result<Option<Value>, Refusal> {
        let part = || Part::Index(options.map_index);
        if !options.include_prior_dates {
            let Some(run) = self.find(caller).await? else { return Ok(None) };
            return Ok(self.select(&run, part()).await?.values.pop());
        }
        let mut runs = self.with_earlier(caller).await?;
        while let Some(run) = runs.next().await? {
            if let Some(value) = self.select(&run, part()).await?.values.pop() {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// A negative offset counts from the end.
    async fn item(&self, caller: &Caller, offset: isize) -> Result<Option<Value>, Refusal> {
        let Some(run) = self.find(caller).await? else { return Ok(None) };
        let base = if offset < 0 { self.select(&run, Part::Range(0, 0)).await?.total } else { 0 };
        let Some(at) = base.checked_add_signed(offset) else { return Ok(None) };
        Ok(self.select(&run, Part::Range(at, at + 1)).await?.values.pop())
    }

    async fn slice(&self, caller: &Caller, options: &Options) -> Result<Vec<Value>, Refusal> {
        let (all, mut values) = (|| Part::Range(0, u32::MAX as usize), Vec::new());
        if options.include_prior_dates {
            let mut runs = self.with_earlier(caller).await?;
            while let Some(run) = runs.next().await? {
                values.splice(..0, self.select(&run, all()).await?.values);
            }
        } else if let Some(run) = self.find(caller).await? {
            values = self.select(&run, all()).await?.values;
        }
        let places = slice_of(values.len(), options.start, options.stop, options.step);
        Ok(places.filter_map(|at| values.get_mut(at).map(Value::take)).collect())
    }

    async fn find(&self, caller: &Caller) -> Result<Option<RunHandle<Value>>, Refusal> {
        Ok(runs::find(&caller.client, &caller.asker, &self.dag, &self.run).await?)
    }

    async fn with_earlier(&self, caller: &Caller) -> Result<runs::Earlier, Refusal> {
        Ok(runs::with_earlier(&caller.client, &caller.asker, &self.dag, &self.run).await?)
    }

    async fn select(&self, run: &RunHandle<Value>, part: Part) -> Result<Selected, Refusal> {
        let named = |name: &String| (name != ANY).then(|| name.clone());
        let (task, key) = (named(&self.task), named(&self.key).unwrap_or_default());
        Ok(run.query(SELECT, Selection { task, key, part }).await?)
    }

    fn own_try(&self, caller: &Caller, options: &Options) -> Result<TryId, Refusal> {
        let (own, run) = (caller.try_id()?, &caller.asker.run);
        let is_own_run = self.dag == run.input.id && self.run == runs::run_id(run, &run.input);
        if is_own_run
            && own.instance.task == self.task
            && own.instance.map_index == options.map_index
        {
            return Ok(own);
        }
        let message = "a task can change only its own XComs; use `ti.xcom_push`, or a variable";
        Err(Refusal::new(StatusCode::FORBIDDEN, message))
    }

    fn missing(&self) -> Refusal {
        Refusal::not_found(format!("`{}` passed nothing on under `{}`", self.task, self.key))
    }
}

/// The places that Python's `[start:stop:step]` takes of a list.
fn slice_of(
    length: usize,
    start: Option<i64>,
    stop: Option<i64>,
    step: Option<i64>,
) -> impl Iterator<Item = usize> {
    let (length, step) = (length as i64, step.filter(|step| *step != 0).unwrap_or(1));
    let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let place = |it: i64| (if it < 0 { it + length } else { it }).clamp(lowest, highest);
    let (first, last) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
    let (start, stop) = (start.map_or(first, place), stop.map_or(last, place));
    std::iter::successors(Some(start), move |at| at.checked_add(step))
        .take_while(move |at| if step > 0 { *at < stop } else { *at > stop })
        .map(|at| at as usize)
}

/// What a run keeps of a task's value.
pub(super) fn stored(caller: &Caller, key: &str, json: &RawValue) -> Result<Value, Refusal> {
    let (text, vault) = (json.get(), Vault::of_environment());
    check_size(key, text)?;
    if vault.conceal(text) == text {
        return Ok(text.into());
    }
    // A file that is gone names no variable.
    let source = std::fs::read_to_string(&caller.asker.run.input.file).unwrap_or_default();
    Ok(vault.without_coincidences(&source).conceal(text).into())
}

/// Undoes [`stored`].
pub(super) fn open(stored: Value) -> Result<Box<RawValue>, Refusal> {
    let text = match stored {
        Value::String(text) => reveal(&text)?,
        other => other.to_string(),
    };
    RawValue::from_string(text).map_err(|_| {
        let message = "a value is no longer JSON, since a secret in it has changed; clear its task";
        Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    })
}

#[cfg(test)]
mod tests {
    use super::slice_of;

    #[test]
    fn a_slice_is_pythons() {
        for (start, stop, step, expected) in [
            (None, None, None, &[0, 1, 2, 3, 4][..]),
            (Some(1), Some(-1), None, &[1, 2, 3]),
            (Some(-2), Some(99), None, &[3, 4]),
            (None, None, Some(-2), &[4, 2, 0]),
            (Some(3), Some(0), Some(-1), &[3, 2, 1]),
            (Some(-99), None, Some(-1), &[]),
            (Some(3), Some(1), None, &[]),
            (Some(1), None, Some(i64::MAX), &[1]),
        ] {
            assert_eq!(Vec::from_iter(slice_of(5, start, stop, step)), expected);
        }
        assert_eq!(slice_of(0, None, None, Some(-1)).count(), 0);
    }
}
