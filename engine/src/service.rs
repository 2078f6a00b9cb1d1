//! All that a service has registered.

use std::sync::Arc;

use crate::activity::ActivityDef;
use crate::registry::Registry;
use crate::workflow::Workflows;

#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) registry: Arc<Registry>,
    pub(crate) workflows: Arc<Workflows>,
    /// By [index](crate::registry::ActivityType::index).
    pub(crate) activities: Arc<[ActivityDef]>,
}
