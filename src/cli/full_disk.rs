//! A disk that is full, after which a run can go on.

use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};

pub fn is_out_of_space(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
}
