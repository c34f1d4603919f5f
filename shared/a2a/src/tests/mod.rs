mod cards;
mod replies;
mod requests;
