//! The top level of a packument, with its `versions` and `time`.

use npmtail_core::packument::{Packument, Selection, Unpublished};
use npmtail_core::time::Timestamp;

use super::MAX_REV_BYTES;
use super::manifest::{Field, Manifest, may_be_construct};
use super::records::Records;
use super::scanner::{Kind, Sieve, Visitor};
use super::text::Text;

const MAX_TIME_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Node {
    Root,
    Id,
    Name,
    Rev,
    Deleted,
    Error,
    Reason,
    Versions,
    Manifest(Field),
    Times,
    Published,
    Modified,
    Unpublished,
    UnpublishedTime,
}

pub(super) struct Document {
    packument: Packument,
    identity: Identity,
    records: Records,
    /// The record that the current time belongs to.
    current: usize,
    manifest: Manifest,
    constructs_only: bool,
    last_was_construct: bool,
}

#[derive(Default)]
struct Identity {
    has_id: bool,
    has_name: bool,
    deleted: bool,
    error_is_not_found: bool,
    reason_is_deleted: bool,
}

impl Document {
    pub(super) fn new(selection: Selection) -> Self {
        Self {
            packument: Packument::default(),
            identity: Identity::default(),
            current: 0,
            manifest: Manifest::new(selection.detect_constructs),
            constructs_only: selection.constructs_only,
            last_was_construct: false,
            records: Records::new(selection),
        }
    }

    pub(super) fn into_packument(self) -> Packument {
        let Self { mut packument, identity, records, .. } = self;
        let deleted = identity.deleted || (identity.error_is_not_found && identity.reason_is_deleted);
        packument.identified = identity.has_id && identity.has_name && !deleted;
        records.move_into(&mut packument);
        packument
    }
}

impl Visitor for Document {
    type Node = Node;
    const ROOT: Node = Node::Root;

    fn member(&mut self, object: Node, key: Text<'_>) -> Option<Node> {
        if let Node::Manifest(field) = object {
            return self.manifest.member(field, key).map(Node::Manifest);
        }
        Some(match (object, &*key.bytes()) {
            (Node::Root, b"_id") => Node::Id,
            (Node::Root, b"name") => Node::Name,
            (Node::Root, b"_rev") => Node::Rev,
            (Node::Root, b"_deleted") => Node::Deleted,
            (Node::Root, b"error") => Node::Error,
            (Node::Root, b"reason") => Node::Reason,
            (Node::Root, b"versions") => Node::Versions,
            (Node::Root, b"time") => Node::Times,
            (Node::Versions, _) if self.records.begin_manifest(&key.version_key()) => {
                Node::Manifest(Field::Root)
            }
            (Node::Times, b"created") => return None,
            (Node::Times, b"modified") => Node::Modified,
            (Node::Times, b"unpublished") => Node::Unpublished,
            (Node::Times, _) => {
                self.current = self.records.for_time(&key.version_key())?;
                Node::Published
            }
            (Node::Unpublished, b"time") => Node::UnpublishedTime,
            _ => return None,
        })
    }

    fn element(&self, array: Node) -> Option<Node> {
        let Node::Manifest(field) = array else { return None };
        self.manifest.element(field).map(Node::Manifest)
    }

    /// A package's versions are much alike, so after a construct library the sieve would only cost time.
    fn sieve(&self, object: Node) -> Option<Sieve> {
        let is_worth_it = self.constructs_only && !self.last_was_construct;
        (is_worth_it && matches!(object, Node::Manifest(Field::Root))).then_some(may_be_construct)
    }

    fn begin(&mut self, node: Node, kind: Kind) -> bool {
        let (packument, identity) = (&mut self.packument, &mut self.identity);
        match node {
            Node::Root => {}
            Node::Id => identity.has_id = kind == Kind::String,
            Node::Name => identity.has_name = kind == Kind::String,
            Node::Rev => packument.rev = None,
            Node::Deleted => identity.deleted = kind == Kind::True,
            Node::Error => identity.error_is_not_found = false,
            Node::Reason => identity.reason_is_deleted = false,
            Node::Versions => {
                packument.has_versions = kind == Kind::Object;
                self.records.begin_versions();
            }
            // It is a version all the same, with nothing known about it.
            Node::Manifest(Field::Root) if kind != Kind::Object => self.end(node),
            Node::Manifest(field) => return self.manifest.begin(field, kind),
            Node::Times => {
                (packument.modified, packument.unpublished) = (None, None);
                self.records.begin_times();
            }
            Node::Published => self.records.set_time(self.current, None),
            Node::Modified => packument.modified = None,
            Node::Unpublished => packument.unpublished = (kind == Kind::Object).then(Unpublished::default),
            Node::UnpublishedTime => packument.unpublished = Some(Unpublished::default()),
        }
        match node {
            Node::Root | Node::Versions | Node::Times | Node::Unpublished => kind == Kind::Object,
            Node::Id | Node::Name | Node::Deleted | Node::Manifest(_) => false,
            _ => kind == Kind::String,
        }
    }

    fn string(&mut self, node: Node, text: Text<'_>) {
        let timestamp = || Timestamp::parse(&text.whole(MAX_TIME_BYTES)?);
        match node {
            Node::Manifest(field) => self.manifest.string(field, text),
            Node::Rev => self.packument.rev = text.whole(MAX_REV_BYTES),
            Node::Error => self.identity.error_is_not_found = *text.bytes() == *b"not_found",
            Node::Reason => self.identity.reason_is_deleted = *text.bytes() == *b"deleted",
            Node::Published => {
                let time = text.whole(MAX_TIME_BYTES).filter(|time| Timestamp::parse(time).is_some());
                self.records.set_time(self.current, time);
            }
            Node::Modified => self.packument.modified = timestamp(),
            Node::UnpublishedTime => self.packument.unpublished = Some(Unpublished { time: timestamp() }),
            _ => {}
        }
    }

    fn end(&mut self, node: Node) {
        match node {
            Node::Manifest(Field::Root) => {
                let manifest = self.manifest.take();
                self.last_was_construct = manifest.construct;
                self.records.end_manifest(manifest);
            }
            Node::Manifest(field) => self.manifest.end(field),
            _ => {}
        }
    }
}
