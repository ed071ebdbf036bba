//! AdamW over layer groups.
