mod delivery;
mod directory;
mod writes;

use convoke_runtime::ports::{Backend, PortResult};

use crate::Embedded;

async fn with_backend(check: impl AsyncFnOnce(&Backend) -> PortResult<()>) {
    let dir = tempfile::tempdir().unwrap();
    check(&Embedded::open(dir.path()).unwrap().backend()).await.unwrap();
}

convoke_runtime::storage_contract!(
    #[tokio::test(flavor = "multi_thread")]
    with_backend
);

#[tokio::test]
async fn secrets_are_the_variables_that_are_not_empty() {
    use secrecy::ExposeSecret;

    with_backend(async |Backend { secrets, .. }| {
        // Cargo sets the first two for every test.
        let name = secrets.get("CARGO_PKG_NAME").await?.unwrap();
        assert_eq!(name.expose_secret(), "convoke-embedded");
        assert_eq!(std::env::var("CARGO_PKG_HOMEPAGE").as_deref(), Ok(""));
        for absent in ["CARGO_PKG_HOMEPAGE", "CONVOKE_SECRET_UNSET", "", "A=B", "A\0B"] {
            assert!(secrets.get(absent).await?.is_none(), "{absent:?}");
        }
        Ok(())
    })
    .await;
}
