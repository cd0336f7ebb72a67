//! A request together with the `Vec` that it works on.

use std::mem::ManuallyDrop;

use weft_core::{Completion, RequestId, error};

use crate::buffer::{Raw, items};
use crate::comm::Inner;
use crate::rank::{Stay, inside};
use crate::scope::is_pending;
use crate::{Comm, Data, Kind, Result};

/// The items do not move with it, and it frees them only once the operation is complete.
pub(crate) struct Owner<T: Data> {
    /// Taken once the engine has let go of the items for good.
    pub request: Option<RequestId>,
    /// Not to be touched while the operation is under way.
    pub items: Vec<T>,
    /// A receive is cancelled when dropped.
    is_receive: bool,
}

impl<T: Data> Owner<T> {
    /// Takes charge of the request that `start` makes for `values`.
    pub fn new<K: Kind>(
        comm: &Comm<K>,
        name: &'static str,
        (mut values, is_receive): (Vec<T>, bool),
        start: impl FnOnce(&Inner, Raw) -> Result<RequestId>,
    ) -> Result<Self> {
        // Not by way of a slice, so that the address stays valid when the items are lent later.
        let buffer = items(values.as_mut_ptr(), values.len());
        Ok(Self {
            request: Some(comm.call(name, |comm| start(comm, buffer))?),
            items: values,
            is_receive,
        })
    }

    pub fn request(&self) -> RequestId {
        self.request.expect("it has not ended before")
    }

    /// Drives communication once, and tells whether a wait would block.
    pub fn goes_on(&self) -> bool {
        inside(|stay| {
            stay.is_running() && {
                stay.engine().progress();
                is_pending(stay.engine(), self.request())
            }
        })
    }

    /// After an error, the engine may still have the items.
    pub fn wait(&self, stay: &Stay) -> Result<Completion> {
        if !stay.is_running() && is_pending(stay.engine(), self.request()) {
            return Err(error!(Other, "still unfinished after weft::run"));
        }
        stay.engine().wait(self.request())
    }
}

impl<T: Data> Drop for Owner<T> {
    fn drop(&mut self) {
        let Some(request) = self.request else {
            return;
        };
        let items = ManuallyDrop::new(std::mem::take(&mut self.items));
        inside(|stay| {
            let engine = stay.engine().clone();
            if self.is_receive {
                // It fails only for a request that is not under way.
                let _ = engine.cancel(request);
            }
            stay.engine().detach(async move {
                let _ = engine.completion(request).await;
                // Only a persistent request is still there.
                let _ = engine.free_request(request);
                drop(ManuallyDrop::into_inner(items));
            });
        });
    }
}
