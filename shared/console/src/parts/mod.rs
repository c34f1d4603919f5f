//! What pages are made of. Whatever comes from a run is cut to a size here, so no page is too large.

pub(crate) mod approval;
pub(crate) mod data;
pub(crate) mod forks;
pub(crate) mod forms;
pub(crate) mod frame;
pub(crate) mod object_form;
pub(crate) mod paging;
pub(crate) mod question;
pub(crate) mod status;
pub(crate) mod words;
