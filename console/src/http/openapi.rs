//! The OpenAPI description, made from the same types that the routes read and write.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header;
use axum::routing::get;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::endpoints::{IDEMPOTENCY_KEY, role_for};
use super::{callbacks, live, probes};
use crate::api::{BACKUP_PATH, Endpoint, Event, FeedItem, Json, Kind, Run, Visitor, visit_all};
use crate::{Console, Problem, Role};

const JSON: &str = "application/json";

pub(super) fn routes() -> Router<Console> {
    static TEXT: LazyLock<String> = LazyLock::new(|| describe().to_string());
    let serve = async || ([(header::CONTENT_TYPE, JSON)], TEXT.as_str());
    Router::new().route("/api/openapi.json", get(serve))
}

fn describe() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    (settings.definitions_path, settings.meta_schema) = ("/components/schemas".into(), None);
    let mut description = Description { schemas: settings.into_generator(), paths: Map::new() };
    visit_all(&mut description);
    description.add_stream::<live::FollowChanges, Run>(live::CHANGES);
    description.add_stream::<live::FollowEvents, Event>(live::EVENTS);
    description.add_stream::<live::FollowFeed, FeedItem>(live::FEED);
    description.add_callbacks();
    description.add_plain_routes();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Musher", "version": env!("CARGO_PKG_VERSION") },
        "servers": [{ "url": ".." }],
        "paths": description.paths,
        "components": {
            "schemas": description.schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

struct Description {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

impl Visitor for Description {
    fn visit<E: Endpoint>(&mut self) {
        let answer = self.content::<E::Answer>(JSON);
        let (method, operation) = match E::KIND {
            Kind::Read => ("get", self.with_query::<E>()),
            _ => ("post", self.with_body::<E>()),
        };
        self.add(E::PATH, method, Some(role_for(E::KIND)), operation, answer);
    }
}

impl Description {
    /// With no `role`, anyone may call.
    fn add(&mut self, path: &str, method: &str, role: Option<Role>, mut it: Value, answer: Value) {
        let problem = self.content::<Problem>("application/problem+json");
        it["responses"] = json!({
            "200": { "description": "It was carried out.", "content": answer },
            "default": { "description": "Why it was not.", "content": problem },
        });
        it["security"] = role.map_or(json!([]), |role| json!([{ "token": [role] }]));
        self.paths.insert(path.into(), json!({ method: it }));
    }

    fn content<T: JsonSchema>(&mut self, media: &str) -> Value {
        json!({ media: { "schema": self.schemas.subschema_for::<T>() } })
    }

    fn with_query<T: JsonSchema>(&mut self) -> Value {
        let schema = T::json_schema(&mut self.schemas).to_value();
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        let parameters =
            schema["properties"].as_object().into_iter().flatten().map(|(name, it)| {
                let (required, schema) =
                    (required.contains(&json!(name)), without_null(it.clone()));
                json!({ "name": name, "in": "query", "required": required, "schema": schema })
            });
        let parameters: Vec<_> = parameters.collect();
        let (name, text) = (T::schema_name(), &schema["description"]);
        json!({ "operationId": name, "description": text, "parameters": parameters })
    }

    fn with_body<T: JsonSchema>(&mut self) -> Value {
        let schema = T::json_schema(&mut self.schemas).to_value();
        let mut operation = json!({
            "operationId": T::schema_name(),
            "description": schema["description"],
            "requestBody": { "required": true, "content": self.content::<T>(JSON) },
        });
        if ["request_key", "signal"].iter().any(|it| schema["properties"].get(it).is_some()) {
            operation["parameters"] = json!([{
                "name": IDEMPOTENCY_KEY,
                "in": "header",
                "description": "Stands in for `request_key`.",
                "schema": { "type": "string" },
            }]);
        }
        operation
    }

    fn add_stream<Request: JsonSchema, Item: JsonSchema>(&mut self, path: &str) {
        let item = self.schemas.subschema_for::<Item>();
        let data = json!({ "type": "string", "contentMediaType": JSON, "contentSchema": item });
        let event = json!({ "type": "object", "properties": { "data": data } });
        let operation = self.with_query::<Request>();
        let answer = json!({ "text/event-stream": { "schema": event } });
        self.add(path, "get", Some(Role::Reader), operation, answer);
    }

    fn add_callbacks(&mut self) {
        let complete = json!({
            "operationId": "CompleteAttempt",
            "description": "Gives the body as the result of the attempt that made the token.",
            "requestBody": { "content": self.content::<Json>(JSON) },
        });
        let fail = self.with_body::<callbacks::FailAttempt>();
        for (path, mut operation) in [(callbacks::COMPLETE, complete), (callbacks::FAIL, fail)] {
            operation["parameters"] = json!([{
                "name": "token", "in": "path", "required": true, "schema": { "type": "string" },
            }]);
            let answer = self.content::<callbacks::Settled>(JSON);
            self.add(path, "post", None, operation, answer);
        }
    }

    fn add_plain_routes(&mut self) {
        let operation = |name, text| json!({ "operationId": name, "description": text });
        let health = operation("GetHealth", "Fails once the engine has stopped.");
        self.add(probes::HEALTH, "get", None, health, json!({ "text/plain": {} }));
        let metrics = operation("GetMetrics", "Gives the metrics, for Prometheus.");
        self.add(probes::METRICS, "get", Some(Role::Reader), metrics, json!({ "text/plain": {} }));
        let backup = operation("Backup", "Gives the store as of one commit, for `musher restore`.");
        let file = json!({ "application/octet-stream": {} });
        self.add(BACKUP_PATH, "post", Some(Role::Operator), backup, file);
    }
}

/// A query has no way to say `null`; the parameter is left out instead.
fn without_null(mut schema: Value) -> Value {
    for (keyword, null) in [("type", json!("null")), ("anyOf", json!({ "type": "null" }))] {
        if let Some(choices) = schema.get_mut(keyword).and_then(Value::as_array_mut) {
            choices.retain(|choice| *choice != null);
        }
    }
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|_, value| !value.is_null());
    }
    schema
}
