//! A strict OAuth authorization server that approves every login at once.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::web::{Seen, Web, json_response};

/// All that an issuer knows. A test may change any of it at any time.
#[derive(Default)]
pub struct Ledger {
    /// Its published metadata.
    pub metadata: Value,
    pub metadata_path: String,
    /// It accepts any `resource`, or none.
    pub ignores_resource: bool,
    /// Whether an authorization request earns a refresh token. By default, `offline_access` does.
    pub gives_refresh: Option<fn(&Seen) -> bool>,
    /// The status and body for a dead refresh token, in place of `invalid_grant`.
    pub dead_refresh: Option<(u16, Value)>,
    /// Tokens come as a form, and not as JSON.
    pub answers_with_form: bool,
    /// The metadata of the resource that it protects. Every request must name that `resource`.
    pub resource: Value,
    /// By id, as registered: `redirect_uris`, and perhaps `client_secret`.
    pub clients: HashMap<String, Value>,
    /// Added to each registration.
    pub registration: Value,
    /// The scope of each access token that works.
    pub access: HashMap<String, String>,
    /// The scope of each refresh token. One works once.
    pub refresh: HashMap<String, String>,
    /// A refresh token goes on working after its use.
    pub reusable_refresh: bool,
    /// The scope that a tool needs.
    pub tool_scopes: HashMap<String, String>,
    /// A scope that is never granted.
    pub withheld: String,
    /// The server no longer demands this issuer's tokens.
    pub retired: bool,
    pub expires_in: u64,
    /// Makes access tokens this much longer.
    pub padding: usize,
    /// Every code, token and client secret that it has handed out.
    pub issued: Vec<String>,
    /// The authorization request of each unused code.
    codes: HashMap<String, Seen>,
}

pub struct Issuer {
    web: Web,
    ledger: Arc<Mutex<Ledger>>,
}

impl Deref for Issuer {
    type Target = Web;

    fn deref(&self) -> &Web {
        &self.web
    }
}

fn refuse(error: &str) -> Response {
    json_response(if error == "invalid_client" { 401 } else { 400 }, json!({"error": error}))
}

impl Issuer {
    /// Starts an issuer, and has `server` demand its tokens.
    pub fn protecting(server: &Web) -> Self {
        let web = Web::start(Router::new().fallback(StatusCode::NOT_FOUND));
        let ledger = Arc::new(Mutex::new(Ledger {
            metadata: json!({
                "issuer": web.url(""),
                "authorization_endpoint": web.url("/authorize"),
                "token_endpoint": web.url("/token"),
                "registration_endpoint": web.url("/register"),
                "revocation_endpoint": web.url("/revoke"),
                "scopes_supported": ["read", "write", "offline_access"],
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
                "authorization_response_iss_parameter_supported": true,
            }),
            resource: json!({
                "resource": server.url(""),
                "authorization_servers": [web.url("")],
                "scopes_supported": ["read"],
            }),
            metadata_path: "/.well-known/oauth-authorization-server".into(),
            registration: json!({}),
            expires_in: 3600,
            ..Ledger::default()
        }));
        let (own, guarded) = (ledger.clone(), ledger.clone());
        web.rule(move |seen| own.lock().unwrap().serve(seen));
        server.rule(move |seen| guarded.lock().unwrap().guard(seen));
        Self { web, ledger }
    }

    /// Has `server` answer for this issuer too, and moves the issuer's endpoints there.
    pub fn move_to(&self, server: &Web) {
        let moved = self.ledger().metadata.to_string().replace(&self.url(""), &server.url(""));
        self.ledger().metadata = serde_json::from_str(&moved).expect("still JSON");
        self.ledger().resource["authorization_servers"] = json!([server.url("")]);
        let ledger = self.ledger.clone();
        server.rule(move |seen| ledger.lock().unwrap().serve(seen));
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    /// The token requests of one grant type.
    pub fn grants(&self, kind: &str) -> Vec<Seen> {
        self.seen_at("/token").into_iter().filter(|seen| seen.field("grant_type") == kind).collect()
    }
}

impl Ledger {
    fn guard(&self, seen: &Seen) -> Option<Response> {
        if self.retired {
            return None;
        }
        if seen.path == "/resource-metadata" {
            return Some(json_response(200, &self.resource));
        }
        let challenge = |status: StatusCode, more: String| {
            let value = format!(r#"Bearer resource_metadata="/resource-metadata"{more}"#);
            Some((status, [(header::WWW_AUTHENTICATE, value)]).into_response())
        };
        let only = seen.headers.get_all(header::AUTHORIZATION).iter().count() == 1;
        let token = seen.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let Some(granted) = token.and_then(|token| self.access.get(token)).filter(|_| only) else {
            return challenge(StatusCode::UNAUTHORIZED, String::new());
        };
        let needed = self.tool_scopes.get(seen.json()["params"]["name"].as_str()?)?;
        granted.split(' ').all(|scope| scope != needed).then_some(())?;
        challenge(
            StatusCode::FORBIDDEN,
            format!(r#", error="insufficient_scope", scope="{needed}""#),
        )
    }

    fn serve(&mut self, seen: &Seen) -> Option<Response> {
        Some(match seen.path.as_str() {
            path if path == self.metadata_path => json_response(200, &self.metadata),
            "/register" => self.register(seen),
            "/authorize" => self.authorize(seen),
            "/token" | "/revoke" if !self.knows_client(seen) => refuse("invalid_client"),
            "/token" => self.token(seen),
            "/revoke" => {
                self.access.remove(&seen.field("token"));
                self.refresh.remove(&seen.field("token"));
                StatusCode::OK.into_response()
            }
            _ => return None,
        })
    }

    fn mint(&mut self, kind: &str, padding: usize) -> String {
        let value = format!("{kind}-{:016x}{}", fastrand::u64(..), "x".repeat(padding));
        self.issued.push(value.clone());
        value
    }

    fn register(&mut self, seen: &Seen) -> Response {
        let mut client = seen.json();
        let more = self.registration.as_object().cloned().unwrap_or_default();
        client.as_object_mut().expect("a JSON registration").extend(more);
        let id = format!("client-{}", fastrand::u32(..));
        client["client_id"] = json!(id);
        if client["token_endpoint_auth_method"] != "none" {
            client["client_secret"] = json!(self.mint("secret", 0));
        }
        self.clients.insert(id, client.clone());
        json_response(201, client)
    }

    fn authorize(&mut self, seen: &Seen) -> Response {
        let redirect = seen.field("redirect_uri");
        let client = self.clients.get(&seen.field("client_id"));
        if client.is_none_or(|client| client["redirect_uris"][0] != redirect) {
            return refuse("invalid_client");
        }
        if !self.ignores_resource && self.resource["resource"] != seen.field("resource") {
            return refuse("invalid_target");
        }
        let code = self.mint("code", 0);
        self.codes.insert(code.clone(), seen.clone());
        let issuer = self.metadata["issuer"].as_str().unwrap_or_default();
        let fields = [("code", &*code), ("state", &seen.field("state")), ("iss", issuer)];
        let sends_iss = self.metadata["authorization_response_iss_parameter_supported"] == true;
        let fields = &fields[..if sends_iss { 3 } else { 2 }];
        Redirect::to(Url::parse_with_params(&redirect, fields).expect("a URL").as_str())
            .into_response()
    }

    fn knows_client(&self, seen: &Seen) -> bool {
        let basic = seen.header("authorization").and_then(|value| {
            let pair =
                String::from_utf8(STANDARD.decode(value.strip_prefix("Basic ")?).ok()?).ok()?;
            let (id, secret) = pair.split_once(':')?;
            let (id, secret) = url::form_urlencoded::parse(format!("{id}={secret}").as_bytes())
                .into_owned()
                .next()?;
            Some((id, secret, "client_secret_basic"))
        });
        let posted = (seen.field("client_id"), seen.field("client_secret"), "client_secret_post");
        let (id, secret, method) = basic.unwrap_or(posted);
        self.clients.get(&id).is_some_and(|client| match client["client_secret"].as_str() {
            None => true,
            Some(known) => {
                let registered = client["token_endpoint_auth_method"].as_str();
                known == secret && method == registered.unwrap_or("client_secret_basic")
            }
        })
    }

    fn token(&mut self, seen: &Seen) -> Response {
        if !self.ignores_resource && self.resource["resource"] != seen.field("resource") {
            return refuse("invalid_target");
        }
        let earns_refresh = self.gives_refresh.map(|gives_refresh| {
            self.codes.get(&seen.field("code")).map_or(!self.reusable_refresh, gives_refresh)
        });
        let scope = match seen.field("grant_type").as_str() {
            "authorization_code" => self.codes.remove(&seen.field("code")).and_then(|asked| {
                let proof = URL_SAFE_NO_PAD.encode(Sha256::digest(seen.field("code_verifier")));
                let genuine = proof == asked.field("code_challenge")
                    && seen.field("redirect_uri") == asked.field("redirect_uri");
                genuine.then(|| asked.field("scope"))
            }),
            "refresh_token" if self.reusable_refresh => {
                self.refresh.get(&seen.field("refresh_token")).cloned()
            }
            "refresh_token" => self.refresh.remove(&seen.field("refresh_token")),
            "client_credentials" => Some(seen.field("scope")),
            _ => None,
        };
        let Some(scope) = scope else {
            let own = self.dead_refresh.as_ref().map(|(status, body)| json_response(*status, body));
            return own.unwrap_or_else(|| refuse("invalid_grant"));
        };
        let scope = Vec::from_iter(scope.split(' ').filter(|it| *it != self.withheld)).join(" ");
        let access = self.mint("access", self.padding);
        self.access.insert(access.clone(), scope.clone());
        let mut tokens = json!({
            "access_token": access,
            "token_type": "Bearer",
            "expires_in": self.expires_in,
            "scope": scope,
        });
        if earns_refresh.unwrap_or(scope.contains("offline_access")) {
            let refresh = self.mint("refresh", 0);
            self.refresh.insert(refresh.clone(), scope);
            tokens["refresh_token"] = json!(refresh);
        }
        if !self.answers_with_form {
            return json_response(200, tokens);
        }
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        for (name, value) in tokens.as_object().expect("an object") {
            form.append_pair(
                name,
                &value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            );
        }
        ([(header::CONTENT_TYPE, "application/x-www-form-urlencoded")], form.finish())
            .into_response()
    }
}
