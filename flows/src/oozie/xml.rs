//! XML as a tree of elements. Nothing outside the text is ever read, and no entity is expanded.

use std::collections::BTreeMap;

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::ResolveResult;
use quick_xml::{NsReader, XmlVersion};
use serde::{Deserialize, Serialize};

use crate::{Problem, Source};

/// No Oozie element has a tenth as many, and each costs a comparison with the others.
const ATTRIBUTES_MAX: usize = 100;

/// An XML element, without its comments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Element {
    /// Its name, without a prefix.
    pub name: String,
    /// Its attributes, but for those of XML itself.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
    /// Its own text, trimmed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The elements in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Element>,
    #[serde(skip)]
    pub(super) namespace: String,
    #[serde(skip)]
    pub(super) offset: usize,
}

/// Why a text is not XML that we read, and the byte offset at which that shows.
pub(super) type Malformed = (usize, Box<Problem>);

impl Element {
    /// Its first child of this name.
    pub fn child(&self, name: &str) -> Option<&Element> {
        self.children.iter().find(|child| child.name == name)
    }

    /// All its children of this name.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Element> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The text of its first child of this name, unless that is empty.
    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.child(name).map(|child| &*child.text).filter(|text| !text.is_empty())
    }

    /// The text of each child of this name.
    pub fn texts<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.all(name).map(|child| &*child.text)
    }

    /// An attribute's value, which is empty if it is missing.
    pub fn attribute(&self, name: &str) -> &str {
        self.attributes.get(name).map_or("", String::as_str)
    }

    /// Itself and all that is in it, in the order of the file.
    pub(super) fn descendants(&self) -> impl Iterator<Item = &Element> {
        let mut unseen = vec![self];
        std::iter::from_fn(move || {
            let next = unseen.pop()?;
            unseen.extend(next.children.iter().rev());
            Some(next)
        })
    }

    /// Its attributes' values and its text: the places for expressions.
    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.attributes.values().chain([&self.text]).map(String::as_str)
    }

    pub(super) fn read(source: &Source, depth_max: usize) -> Result<Self, crate::Report> {
        Self::parse(source.text(), depth_max)
            .map_err(|(offset, problem)| source.report(vec![source.place(offset, *problem)]))
    }

    pub(super) fn parse(text: &str, depth_max: usize) -> Result<Self, Malformed> {
        let mut reader = NsReader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let (mut document, mut open) = (Self::default(), Vec::<Self>::new());
        loop {
            let offset = reader.buffer_position() as usize;
            let (namespace, event) = match reader.read_resolved_event() {
                Ok(read) => read,
                Err(cause) => return Err(malformed(reader.error_position() as usize, cause)),
            };
            let inner = open.last_mut().unwrap_or(&mut document);
            match event {
                Event::Start(tag) => {
                    open.push(Self::begin(&tag, namespace, offset)?);
                    if open.len() > depth_max {
                        let message = format!("elements nest past the limit of {depth_max}");
                        let remedy = "flatten them";
                        let problem = Problem::error("too-deep", message).suggest(remedy);
                        return Err((offset, problem.into()));
                    }
                }
                Event::End(_) => {
                    let mut closed = open.pop().unwrap_or_default();
                    closed.text = closed.text.trim_ascii().into();
                    open.last_mut().unwrap_or(&mut document).children.push(closed);
                }
                Event::Text(text) => inner.text.push_str(&text),
                Event::CData(text) => inner.text.push_str(&text),
                Event::GeneralRef(name) => match name.resolve_char_ref() {
                    Ok(Some(character)) => inner.text.push(character),
                    _ => {
                        inner.text.push_str(resolve_predefined_entity(&name).ok_or_else(|| {
                            malformed(offset, "an unknown entity; write an ampersand as `&amp;`")
                        })?)
                    }
                },
                Event::DocType(_) => {
                    let problem = Problem::error("E0701", "a DOCTYPE is not allowed");
                    let remedy = "remove it, and use properties in place of entities";
                    return Err((offset, problem.suggest(remedy).into()));
                }
                Event::Eof => break,
                _ => {}
            }
        }
        if let Some(Self { name, offset, .. }) = open.last() {
            return Err(malformed(*offset, format_args!("`<{name}>` is never closed")));
        }
        match document.children.pop() {
            Some(root) if document.children.is_empty() && document.text.trim().is_empty() => {
                Ok(root)
            }
            last => Err(malformed(
                last.map_or(0, |last| last.offset),
                "the file must hold one root element, and no text beside it",
            )),
        }
    }

    fn begin(tag: &BytesStart, namespace: ResolveResult, offset: usize) -> Result<Self, Malformed> {
        let namespace = match namespace {
            ResolveResult::Bound(namespace) => namespace.0.into(),
            ResolveResult::Unbound => String::new(),
            ResolveResult::Unknown(prefix) => {
                return Err(malformed(offset, format_args!("`xmlns:{prefix}` is not declared")));
            }
        };
        let mut attributes = BTreeMap::new();
        for (count, attribute) in tag.attributes().enumerate() {
            if count == ATTRIBUTES_MAX {
                return Err(malformed(offset, format_args!("over {ATTRIBUTES_MAX} attributes")));
            }
            let attribute = attribute.map_err(|cause| malformed(offset, cause))?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            let value = value.map_err(|cause| malformed(offset, cause))?;
            if attribute.key.0 != "xmlns" && !attribute.key.0.contains(':') {
                attributes.insert(attribute.key.0.into(), value.trim_ascii().into());
            }
        }
        let name = tag.local_name().into_inner().into();
        Ok(Self { name, attributes, namespace, offset, ..Self::default() })
    }
}

fn malformed(offset: usize, cause: impl std::fmt::Display) -> Malformed {
    let problem = Problem::error("E0701", format!("the XML is malformed: {cause}"));
    (offset, problem.suggest("correct the markup at or before this line").into())
}
