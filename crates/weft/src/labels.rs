//! What a program keeps with a communicator: a name and attributes (MPI 5.0, 7.7 and 7.8).

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::{Comm, Kind};

/// A value that can be kept with a communicator, which holds one of each type.
///
/// ```
/// #[derive(Debug, PartialEq)]
/// struct Halo(usize);
///
/// impl weft::Attribute for Halo {
///     const IS_INHERITED: bool = true;
/// }
///
/// # weft::run(|world| {
/// world.set_attribute(Halo(2));
/// let copy = world.duplicate()?;
/// assert_eq!(world.remove_attribute::<Halo>().unwrap().0, 2);
/// assert_eq!(world.attribute::<Halo>(), None);
/// assert_eq!(copy.attribute::<Halo>().unwrap().0, 2);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub trait Attribute: Any + Send + Sync {
    /// Whether a [duplicate](Comm::duplicate) shares the value.
    const IS_INHERITED: bool = false;
}

#[derive(Clone)]
struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    is_inherited: bool,
}

impl Entry {
    fn into_value<A: Attribute>(self) -> Option<Arc<A>> {
        self.value.downcast().ok()
    }
}

#[derive(Default)]
struct Contents {
    name: String,
    attributes: BTreeMap<TypeId, Entry>,
}

/// Most communicators have none, and then pay for no lock.
#[derive(Default)]
pub(crate) struct Labels(OnceLock<Mutex<Contents>>);

impl Labels {
    fn lock(&self) -> MutexGuard<'_, Contents> {
        let contents = self.0.get_or_init(Mutex::default);
        contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn inherit(&self, parent: &Self) {
        if parent.0.get().is_some() {
            let mut attributes = parent.lock().attributes.clone();
            attributes.retain(|_, entry| entry.is_inherited);
            self.lock().attributes = attributes;
        }
    }
}

/// # Names and attributes
///
/// They belong to this process, and none of these calls communicates. See [`Attribute`].
///
/// ```
/// # weft::run(|world| {
/// let solver = world.duplicate()?;
/// assert_eq!((world.name(), solver.name()), ("MPI_COMM_WORLD".into(), "".into()));
/// solver.set_name("solver");
/// assert_eq!(solver.clone().name(), "solver");
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<K: Kind> Comm<K> {
    /// The name, which is empty for a new communicator.
    pub fn name(&self) -> String {
        self.shared.labels.lock().name.clone()
    }

    /// Replaces the name.
    pub fn set_name(&self, name: &str) {
        self.shared.labels.lock().name = name.into();
    }

    /// The attribute of type `A`.
    pub fn attribute<A: Attribute>(&self) -> Option<Arc<A>> {
        let attributes = &self.shared.labels.lock().attributes;
        attributes.get(&TypeId::of::<A>())?.clone().into_value()
    }

    /// Keeps `value`, and gives the one that it replaces.
    pub fn set_attribute<A: Attribute>(&self, value: A) -> Option<Arc<A>> {
        let (value, is_inherited) = (Arc::new(value), A::IS_INHERITED);
        let entry = Entry {
            value,
            is_inherited,
        };
        let attributes = &mut self.shared.labels.lock().attributes;
        attributes.insert(TypeId::of::<A>(), entry)?.into_value()
    }

    /// Takes the attribute of type `A` away.
    pub fn remove_attribute<A: Attribute>(&self) -> Option<Arc<A>> {
        let attributes = &mut self.shared.labels.lock().attributes;
        attributes.remove(&TypeId::of::<A>())?.into_value()
    }
}
