//! Bodies of any size: compressed, and moved to S3 if they are still large.

use std::io::Read;

use aws_config::SdkConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::operation::get_object::GetObjectError;
use convoke_runtime::ports::{PortError, PortResult};

use crate::requests::{concurrently, failed, token};

/// Past this, an object costs far less than DynamoDB's write units do. It also keeps a batch of
/// ten messages, in Base64, well inside SQS's 1 MiB.
const MOST_INLINE_BYTES: usize = 32 * 1024;
/// The bucket's lifecycle rule expires what is under this prefix. Each run has a folder there.
pub(crate) const TRANSIENT: &str = "transient/";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stored {
    /// Compressed, or empty for an erased body.
    Inline(Vec<u8>),
    /// The key of an object that holds the compressed body.
    Object(String),
}

#[derive(Clone)]
pub(crate) struct Bodies {
    s3: Client,
    bucket: String,
    /// What this process has the memory to load.
    largest: u64,
}

impl Bodies {
    pub fn new(config: &SdkConfig, bucket: &str, largest: usize) -> Self {
        Self { s3: Client::new(config), bucket: bucket.to_owned(), largest: largest as u64 }
    }

    /// An object's key is `prefix` and a new token, so racing writers never share one.
    pub async fn store(&self, prefix: &str, body: &[u8]) -> PortResult<Stored> {
        let compressed = zstd::bulk::compress(body, 0).map_err(failed("compressing a body"))?;
        if compressed.len() <= MOST_INLINE_BYTES {
            return Ok(Stored::Inline(compressed));
        }
        let key = format!("{prefix}{}", token());
        let put = self.s3.put_object().bucket(&self.bucket).key(&key).body(compressed.into());
        put.send().await.map_err(failed("storing a large body"))?;
        Ok(Stored::Object(key))
    }

    /// `None` if its object has been deleted.
    pub async fn try_load(&self, stored: Stored) -> PortResult<Option<Vec<u8>>> {
        let doing = "loading a body";
        let too_large = || PortError::new(doing, "it needs a function with more memory");
        let compressed = match stored {
            Stored::Inline(compressed) if compressed.is_empty() => return Ok(Some(compressed)),
            Stored::Inline(compressed) => compressed,
            Stored::Object(key) => {
                match self.s3.get_object().bucket(&self.bucket).key(key).send().await {
                    Ok(object)
                        if object
                            .content_length
                            .is_some_and(|it| it.unsigned_abs() > self.largest) =>
                    {
                        return Err(too_large());
                    }
                    Ok(object) => object.body.collect().await.map_err(failed(doing))?.to_vec(),
                    Err(error)
                        if error.as_service_error().is_some_and(GetObjectError::is_no_such_key) =>
                    {
                        return Ok(None);
                    }
                    Err(error) => return Err(failed(doing)(error)),
                }
            }
        };
        let (decoder, mut body) = (zstd::Decoder::with_buffer(compressed.as_slice()), Vec::new());
        let read =
            decoder.and_then(|it| it.take(self.largest.saturating_add(1)).read_to_end(&mut body));
        if read.map_err(failed(doing))? as u64 > self.largest {
            Err(too_large())
        } else {
            Ok(Some(body))
        }
    }

    pub async fn load(&self, stored: Stored) -> PortResult<Vec<u8>> {
        self.try_load(stored).await?.ok_or_else(|| self.gone())
    }

    pub fn gone(&self) -> PortError {
        PortError::new("loading a body", format!("its object is no longer in {}", self.bucket))
    }

    /// Deletes the object of a body that nothing refers to. A failure only wastes space.
    pub async fn discard(&self, stored: Option<Stored>) {
        if let Some(Stored::Object(key)) = stored
            && let Err(error) = self.delete(key).await
        {
            tracing::warn!(%error, "an unused object stays in the bucket");
        }
    }

    pub async fn delete(&self, key: String) -> PortResult<()> {
        let delete = self.s3.delete_object().bucket(&self.bucket).key(key);
        delete.send().await.map(drop).map_err(failed("deleting a large body"))
    }

    pub async fn delete_under(&self, prefix: &str, goes: impl Fn(&str) -> bool) -> PortResult<()> {
        let mut keys = self.keys_under(prefix).await?;
        keys.retain(|key| goes(key));
        concurrently(keys.into_iter().map(|key| self.delete(key))).await.map(drop)
    }

    pub async fn keys_under(&self, prefix: &str) -> PortResult<Vec<String>> {
        let list = self.s3.list_objects_v2().bucket(&self.bucket).prefix(prefix);
        let pages = list.into_paginator().send().try_collect().await;
        let pages = pages.map_err(failed("listing large bodies"))?;
        let objects = pages.into_iter().flat_map(|page| page.contents.unwrap_or_default());
        Ok(objects.filter_map(|object| object.key).collect())
    }
}
