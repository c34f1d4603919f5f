//! Questions about a run and all the runs under it, and answers to its approvals.

use convoke_runtime::ApprovalView;
use convoke_service::access::Detail;
use convoke_service::inspect::UsageView;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::Answer;
use crate::query::NoQuery;
use crate::reply::Json;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Slice {
    /// How many artifacts to pass over.
    #[serde(default)]
    start: usize,
    /// By default, all.
    count: Option<usize>,
}

pub(crate) async fn evidence(cx: Context, slice: Slice, _: NoBody) -> Answer<Json<Vec<Value>>> {
    let all = cx.session.trees().evidence(cx.run()?).await?.into_iter();
    Ok(Json(all.skip(slice.start).take(slice.count.unwrap_or(usize::MAX)).collect()))
}

pub(crate) async fn usage(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<UsageView>> {
    Ok(Json(cx.session.trees().usage(cx.run()?).await?))
}

pub(crate) async fn approvals(
    cx: Context,
    _: NoQuery,
    _: NoBody,
) -> Answer<Json<Vec<ApprovalView>>> {
    Ok(Json(cx.session.approvals().pending(cx.run()?).await?))
}

pub(crate) async fn approval(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<ApprovalView>> {
    Ok(Json(cx.session.approvals().get(cx.task()?).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Verdict {
    /// The approval's own, which binds the answer to what was shown. A yes needs it.
    digest: Option<String>,
    comment: Option<String>,
    /// With a yes, new values for arguments that are `editable`.
    #[serde(default)]
    set: Map<String, Value>,
}

pub(crate) async fn approve(
    cx: Context,
    _: NoQuery,
    Object(verdict): Object<Verdict>,
) -> Answer<()> {
    answer(&cx, true, verdict).await
}

pub(crate) async fn deny(cx: Context, _: NoQuery, Object(verdict): Object<Verdict>) -> Answer<()> {
    answer(&cx, false, verdict).await
}

async fn answer(
    cx: &Context,
    approves: bool,
    Verdict { digest, comment, set }: Verdict,
) -> Answer<()> {
    let answer =
        convoke_runtime::Answer { approves, digest, comment, edits: set, is_feedback: false };
    Detail::of_answer(cx.task()?.run, &answer).into_iter().for_each(|it| cx.note(it));
    Ok(cx.session.approvals().answer(cx.task()?, answer).await?)
}
