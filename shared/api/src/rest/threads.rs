//! A caller's threads.

use convoke_service::control::{Owner, ThreadView};

use crate::body::NoBody;
use crate::context::Context;
use crate::fault::Answer;
use crate::reply::{Json, NoContent};

pub(crate) async fn read(cx: Context, owner: Owner, _: NoBody) -> Answer<Json<ThreadView>> {
    Ok(Json(cx.session.threads().read(cx.subject(), cx.segment("thread"), owner).await?))
}

pub(crate) async fn erase(cx: Context, owner: Owner, _: NoBody) -> Answer<NoContent> {
    cx.session.threads().erase(cx.subject(), cx.segment("thread"), owner).await?;
    Ok(NoContent)
}
