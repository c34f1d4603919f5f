//! Releases: the sets of definitions that have been current.

use convoke_runtime::Record;
use convoke_service::definitions::{Application, Difference, Rollback};

use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::Answer;
use crate::query::{Count, NoQuery};
use crate::reply::Json;

pub(crate) async fn list(cx: Context, query: Count, _: NoBody) -> Answer<Json<Vec<Record>>> {
    Ok(Json(cx.session.releases().list(query.most()).await?))
}

pub(crate) async fn apply(
    cx: Context,
    _: NoQuery,
    Object(asked): Object<Application>,
) -> Answer<Json<Difference>> {
    Ok(noted(&cx, cx.session.releases().apply(&asked).await?))
}

pub(crate) async fn roll_back(
    cx: Context,
    _: NoQuery,
    Object(asked): Object<Rollback>,
) -> Answer<Json<Difference>> {
    Ok(noted(&cx, cx.session.releases().roll_back(&asked).await?))
}

fn noted(cx: &Context, difference: Difference) -> Json<Difference> {
    let changed: Vec<&str> = difference.changes.iter().map(|change| change.what.as_str()).collect();
    cx.note(match difference.release {
        same if same == difference.from => "nothing was changed".to_owned(),
        new => format!("release {new}: {}", changed.join("; ")),
    });
    Json(difference)
}
