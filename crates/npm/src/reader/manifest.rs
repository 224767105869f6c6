//! The fields of one version's manifest.
//!
//! Each field is cleared when its value begins, so the last of two equal keys counts.

use std::collections::BTreeMap;
use std::mem::take;

use compact_str::CompactString;
use npmtail_model::filters::construct::{Signs, is_framework, is_keyword};
use npmtail_model::names::MAX_NAME_BYTES;
use npmtail_model::packument::{Dependency, Version};

use super::scanner::{Kind, Visitor};
use super::text::Text;

const MAX_URL_BYTES: usize = 4096;
const MAX_HASH_BYTES: usize = 1024;
const MAX_PUBLISHER_BYTES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 2048;
const MAX_LICENSE_BYTES: usize = 512;
const MAX_LICENSES: usize = 16;
/// A manifest with more dependencies than this in one section counts as unreadable.
const MAX_DEPENDENCIES: usize = 20_000;

/// The sections of dependencies. All but the last are installed, and index [`Version::dependencies`].
const PEER: u8 = 0;
const ORDINARY: u8 = 1;
const OPTIONAL: u8 = 2;
const DEVELOPMENT: u8 = 3;

/// A number tells apart fields that are read alike, and indexes their array in [`Manifest`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Root,
    Name,
    Version,
    Dist,
    Tarball,
    Integrity,
    Shasum,
    Attestations,
    Provenance,
    UnpackedSize,
    User,
    Publisher,
    TrustedPublisher,
    TrustedPublisherId,
    Approver,
    Scripts,
    InstallScript(u8),
    HasInstallScript,
    Gypfile,
    Deprecated,
    Licenses(u8),
    License(u8),
    LicenseLabel(u8),
    Jsii,
    Keywords,
    Keyword,
    Dependencies(u8),
    Specifier(u8),
    /// An item of a section that is an array. npm takes its index for its name.
    UnnamedSpecifier(u8),
    PeersMeta,
    PeerMeta,
    PeerIsOptional,
}

#[derive(Default)]
pub(super) struct Manifest {
    detect_constructs: bool,
    version: Version,
    has_install_script: bool,
    /// The values of `license`, and then the values of `licenses`.
    licenses: [Vec<String>; 2],
    /// The `type` and the `name` of the licence object being read.
    license_labels: [Option<String>; 2],
    signs: Signs,
    named_as_framework: bool,
    depends_on_framework: [bool; 4],
    /// The names in `peerDependenciesMeta`, and whether each is optional.
    peers_meta: Vec<(String, bool)>,
    /// The `optional` being read is a number, and not a string.
    optional_is_number: bool,
}

impl Manifest {
    pub(super) fn new(detect_constructs: bool) -> Self {
        Self { detect_constructs, ..Self::default() }
    }

    pub(super) fn into_version(mut self) -> Version {
        let mut version = self.version;
        version.install_scripts =
            version.scripts.iter().any(Option::is_some) || version.gypfile || self.has_install_script;
        version.license =
            self.licenses.iter_mut().find(|list| !list.is_empty()).and_then(|list| match list.len() {
                1 => list.pop(),
                _ => Some(format!("({})", list.join(" OR "))),
            });
        let is_optional = BTreeMap::from_iter(self.peers_meta);
        version.dependencies[usize::from(PEER)]
            .retain(|(name, _)| is_optional.get(name.as_str()) != Some(&true));
        let [peer, ordinary, _, development] = self.depends_on_framework;
        let framework = self.named_as_framework || ordinary || development || peer;
        version.construct = Signs { framework, ..self.signs }.is_construct();
        if !version.construct {
            version.own_name = None;
        }
        version
    }

    fn root_member(&self, key: &[u8]) -> Option<Field> {
        Some(match key {
            b"dist" => Field::Dist,
            b"_npmUser" => Field::User,
            b"scripts" => Field::Scripts,
            b"hasInstallScript" => Field::HasInstallScript,
            b"gypfile" => Field::Gypfile,
            b"deprecated" => Field::Deprecated,
            b"license" => Field::Licenses(0),
            b"licenses" => Field::Licenses(1),
            b"version" => Field::Version,
            b"dependencies" => Field::Dependencies(ORDINARY),
            b"optionalDependencies" => Field::Dependencies(OPTIONAL),
            b"peerDependencies" => Field::Dependencies(PEER),
            b"peerDependenciesMeta" => Field::PeersMeta,
            _ if !self.detect_constructs => return None,
            b"name" => Field::Name,
            b"jsii" => Field::Jsii,
            b"keywords" => Field::Keywords,
            b"devDependencies" => Field::Dependencies(DEVELOPMENT),
            _ => return None,
        })
    }

    fn add_dependency(&mut self, section: u8, name: Text<'_>) -> Option<Field> {
        self.depends_on_framework[usize::from(section)] |=
            self.detect_constructs && is_framework(&name.decoded());
        self.list_with_room(section)?.push((name.distinct().into(), CompactString::default()));
        Some(Field::Specifier(section))
    }

    /// False if the section is not kept, or is full.
    fn add_unnamed_dependency(&mut self, section: u8, specifier: String) -> bool {
        let Some(list) = self.list_with_room(section) else { return false };
        list.push((list.len().to_string().into(), specifier.into()));
        true
    }

    fn list_with_room(&mut self, section: u8) -> Option<&mut Vec<Dependency>> {
        let list = self.version.dependencies.get_mut(usize::from(section))?;
        self.version.unreadable |= list.len() == MAX_DEPENDENCIES;
        (list.len() < MAX_DEPENDENCIES).then_some(list)
    }

    fn add_peer_meta(&mut self, name: Text<'_>) -> Option<Field> {
        if self.peers_meta.len() == MAX_DEPENDENCIES {
            self.version.unreadable = true;
            return None;
        }
        self.peers_meta.push((name.distinct().into_owned(), false));
        Some(Field::PeerMeta)
    }

    fn set_peer_optional(&mut self, is_optional: bool) {
        if let Some((_, flag)) = self.peers_meta.last_mut() {
            *flag = is_optional;
        }
    }

    fn add_license(&mut self, source: u8, license: Option<String>) {
        let list = &mut self.licenses[usize::from(source)];
        if list.len() < MAX_LICENSES {
            list.extend(license);
        }
    }
}

impl Visitor for Manifest {
    type Node = Field;
    const ROOT: Field = Field::Root;

    fn member(&mut self, object: Field, key: Text<'_>) -> Option<Field> {
        if let Field::Dependencies(section) = object {
            return self.add_dependency(section, key);
        }
        Some(match (object, &*key.bytes()) {
            (Field::Root, key) => return self.root_member(key),
            (Field::Dist, b"tarball") => Field::Tarball,
            (Field::Dist, b"integrity") => Field::Integrity,
            (Field::Dist, b"shasum") => Field::Shasum,
            (Field::Dist, b"attestations") => Field::Attestations,
            (Field::Attestations, b"provenance") => Field::Provenance,
            (Field::Dist, b"unpackedSize") => Field::UnpackedSize,
            (Field::User, b"name") => Field::Publisher,
            (Field::User, b"trustedPublisher") => Field::TrustedPublisher,
            (Field::TrustedPublisher, b"oidcConfigId") => Field::TrustedPublisherId,
            (Field::PeersMeta, _) => return self.add_peer_meta(key),
            (Field::PeerMeta, b"optional") => Field::PeerIsOptional,
            (Field::User, b"approver") => Field::Approver,
            (Field::Scripts, b"preinstall") => Field::InstallScript(0),
            (Field::Scripts, b"install") => Field::InstallScript(1),
            (Field::Scripts, b"postinstall") => Field::InstallScript(2),
            (Field::Licenses(_) | Field::License(_), b"type") => Field::LicenseLabel(0),
            (Field::Licenses(_) | Field::License(_), b"name") => Field::LicenseLabel(1),
            _ => return None,
        })
    }

    fn element(&self, array: Field) -> Option<Field> {
        match array {
            Field::Licenses(source) => Some(Field::License(source)),
            Field::Keywords => Some(Field::Keyword),
            Field::Dependencies(section) => Some(Field::UnnamedSpecifier(section)),
            _ => None,
        }
    }

    fn begin(&mut self, field: Field, kind: Kind) -> bool {
        let version = &mut self.version;
        let is_set = !matches!(kind, Kind::Null | Kind::False);
        match field {
            Field::Root | Field::License(_) | Field::Keyword | Field::Specifier(_) | Field::PeerMeta => {}
            Field::UnnamedSpecifier(section) => {
                return self.add_unnamed_dependency(section, String::new()) && kind == Kind::String;
            }
            Field::PeersMeta => self.peers_meta.clear(),
            Field::PeerIsOptional => {
                self.optional_is_number = kind == Kind::Number;
                self.set_peer_optional(is_set);
            }
            Field::Name => (version.own_name, self.named_as_framework) = (None, false),
            Field::Version => version.key.clear(),
            Field::Dist => {
                (version.tarball, version.integrity, version.shasum) = (None, None, None);
                (version.provenance, version.unpacked_size) = (false, None);
            }
            Field::Tarball => version.tarball = None,
            Field::Integrity => version.integrity = None,
            Field::Shasum => version.shasum = None,
            Field::Attestations => version.provenance = false,
            Field::Provenance => version.provenance = is_set,
            Field::UnpackedSize => version.unpacked_size = None,
            Field::User => {
                (version.publisher, version.trusted_publisher, version.approved) = (None, false, false);
                version.trusted_publisher_id = None;
            }
            Field::Publisher => version.publisher = None,
            Field::TrustedPublisher => {
                (version.trusted_publisher, version.trusted_publisher_id) = (is_set, None)
            }
            Field::TrustedPublisherId => version.trusted_publisher_id = None,
            Field::Approver => version.approved = is_set,
            Field::Scripts => version.scripts = Default::default(),
            Field::InstallScript(which) => version.scripts[usize::from(which)] = None,
            Field::HasInstallScript => self.has_install_script = kind == Kind::True,
            Field::Gypfile => version.gypfile = kind == Kind::True,
            Field::Deprecated => version.deprecated = (kind == Kind::True).then(String::new),
            Field::Licenses(source) => self.licenses[usize::from(source)].clear(),
            Field::LicenseLabel(which) => self.license_labels[usize::from(which)] = None,
            Field::Jsii => self.signs.jsii = kind != Kind::Null,
            Field::Keywords => {
                self.signs.keyword = false;
                self.signs.odd_keywords = !matches!(kind, Kind::Array | Kind::Null);
            }
            Field::Dependencies(section) => {
                self.depends_on_framework[usize::from(section)] = false;
                if let Some(dependencies) = version.dependencies.get_mut(usize::from(section)) {
                    dependencies.clear();
                }
            }
        }
        match field {
            Field::Root | Field::Dist | Field::Attestations | Field::User | Field::Scripts => {
                kind == Kind::Object
            }
            Field::TrustedPublisher | Field::PeersMeta | Field::PeerMeta => kind == Kind::Object,
            Field::Dependencies(PEER) => matches!(kind, Kind::Object | Kind::Array),
            Field::Dependencies(_) => matches!(kind, Kind::Object | Kind::Array | Kind::String),
            Field::PeerIsOptional => matches!(kind, Kind::String | Kind::Number),
            Field::Keywords => kind == Kind::Array,
            Field::Licenses(_) => kind != Kind::Number,
            Field::License(_) => matches!(kind, Kind::Object | Kind::String),
            Field::UnpackedSize => kind == Kind::Number,
            _ => kind == Kind::String,
        }
    }

    fn string(&mut self, field: Field, text: Text<'_>) {
        let version = &mut self.version;
        let license = || Some(text.shortened(MAX_LICENSE_BYTES)).filter(|license| !license.trim().is_empty());
        match field {
            Field::Name => {
                self.named_as_framework = is_framework(&text.decoded());
                version.own_name = text.whole(MAX_NAME_BYTES);
            }
            Field::Version => version.key = text.distinct().into_owned(),
            Field::Tarball => version.tarball = text.whole(MAX_URL_BYTES),
            Field::Integrity => version.integrity = text.whole(MAX_HASH_BYTES),
            Field::Shasum => version.shasum = text.whole(MAX_HASH_BYTES),
            Field::Publisher => version.publisher = text.whole(MAX_PUBLISHER_BYTES),
            Field::TrustedPublisherId => version.trusted_publisher_id = text.whole(MAX_PUBLISHER_BYTES),
            Field::UnpackedSize => version.unpacked_size = text.decoded().parse().ok(),
            Field::InstallScript(which) if !text.is_empty() => {
                version.scripts[usize::from(which)] = Some(text.at_length())
            }
            // npm goes by JavaScript's rule, under which an empty string and zero are false.
            Field::PeerIsOptional => {
                let is_zero = self.optional_is_number && text.decoded().parse::<f64>() == Ok(0.0);
                self.set_peer_optional(!is_zero && !text.is_empty());
            }
            // npm reads a section that is a string as an array of its characters.
            Field::Dependencies(section) => {
                for character in text.distinct().chars() {
                    self.add_unnamed_dependency(section, character.into());
                }
            }
            Field::Specifier(section) | Field::UnnamedSpecifier(section) => {
                let last = version.dependencies[usize::from(section)].last_mut();
                if let Some((_, specifier)) = last {
                    *specifier = text.distinct().into();
                }
            }
            Field::Deprecated => {
                version.deprecated = (!text.is_empty()).then(|| text.shortened(MAX_MESSAGE_BYTES))
            }
            Field::Licenses(source) | Field::License(source) => self.add_license(source, license()),
            Field::LicenseLabel(which) => self.license_labels[usize::from(which)] = license(),
            Field::Keyword => self.signs.keyword |= is_keyword(&text.decoded()),
            _ => {}
        }
    }

    fn end(&mut self, field: Field) {
        if let Field::Licenses(source) | Field::License(source) = field {
            let [kind, name] = take(&mut self.license_labels);
            self.add_license(source, kind.or(name));
        }
    }
}
