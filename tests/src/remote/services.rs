//! Loopback copies of the issuers of real services.
//!
//! Each has the departures from the MCP specification that the cited public reports describe. None
//! has been compared with the service itself.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};
use url::Url;

use super::{Issuer, Remote, Replies, Seen, free_port, json_response, visit};
use crate::{Output, Sandbox, wait_for};

pub struct Service {
    /// As `docs/logins.md` names it.
    pub name: &'static str,
    /// The `oauth` keys that it needs, in the order in which Clarvis's errors ask for them.
    pub keys: &'static [&'static str],
    imitate: fn(&mut Imitation),
}

pub const SERVICES: &[Service] = &[
    Service {
        name: "Microsoft Entra, one tenant",
        keys: &["client_id", "resource"],
        imitate: entra,
    },
    Service {
        name: "Microsoft Entra, multi-tenant",
        keys: &["issuer", "client_id", "resource"],
        imitate: entra_multi_tenant,
    },
    Service { name: "Amazon Cognito", keys: &["client_id"], imitate: cognito },
    Service { name: "Google", keys: &["client_id"], imitate: google },
    Service { name: "Slack", keys: &["issuer", "client_id"], imitate: slack },
    Service { name: "Atlassian", keys: &["issuer"], imitate: atlassian },
    Service { name: "GitHub", keys: &["client_id"], imitate: github },
    Service { name: "Salesforce", keys: &["issuer", "client_id"], imitate: salesforce },
    Service { name: "Supabase MCP", keys: &[], imitate: supabase_mcp },
    Service { name: "Supabase Auth", keys: &[], imitate: supabase_auth },
    Service { name: "Context7", keys: &["issuer"], imitate: context7 },
    Service { name: "Indeed", keys: &[], imitate: indeed },
    Service { name: "Figma", keys: &["client_id"], imitate: figma },
    Service { name: "Cloudflare Access", keys: &["headers"], imitate: cloudflare_access },
];

/// A running copy of one service.
pub struct Imitation {
    pub remote: Remote,
    pub issuer: Issuer,
    /// The client that a person has registered by hand, as `oauth` keys.
    pub client: Value,
    /// What its documentation tells every host to send.
    pub headers: Value,
}

impl Service {
    pub fn start(&self) -> Imitation {
        let remote = Remote::start(&[], Replies::Json);
        let issuer = Issuer::protecting(&remote);
        let redirect = format!("http://127.0.0.1:{}/callback", free_port());
        let client = json!({"client_id": "by-hand", "callback_url": redirect});
        issuer.ledger().clients.insert("by-hand".into(), json!({"redirect_uris": [redirect]}));
        let mut imitation = Imitation { remote, issuer, client, headers: json!({}) };
        imitation.unpublish(&["authorization_response_iss_parameter_supported"]);
        (self.imitate)(&mut imitation);
        imitation
    }
}

impl Imitation {
    /// Sets the entry `r`, and runs `mcp login` on it to its end as the person at the browser.
    pub fn log_in(&self, sandbox: &Sandbox, oauth: &Value) -> Output {
        let keys = json!({"headers": self.headers, "oauth": oauth});
        sandbox.add_server("r", self.remote.entry("http", keys));
        let mut login = sandbox.clarvis(&["mcp", "login", "r", "--no-browser"]).spawn();
        let page = wait_for("the login page, or a refusal", || {
            let shown = login.stderr();
            match shown.split_whitespace().find(|word| word.contains("code_challenge=")) {
                Some(page) => shown.contains("Paste").then(|| Some(page.to_owned())),
                None => (!login.is_running()).then_some(None),
            }
        });
        if let Some(page) = page {
            let answer = visit(&page);
            assert_eq!(answer.status, 303, "{page} gave {answer:?}");
            visit(&answer.location);
        }
        login.finish()
    }

    fn publish(&self, name: &str, value: Value) {
        self.issuer.ledger().metadata[name] = value;
    }

    fn unpublish(&self, names: &[&str]) {
        let mut ledger = self.issuer.ledger();
        ledger.metadata.as_object_mut().unwrap().retain(|name, _| !names.contains(&name.as_str()));
    }

    /// Gives the issuer a path, with its metadata at `document`.
    fn issuer_at(&self, path: &str, document: &str) {
        self.publish("issuer", json!(self.issuer.url(path)));
        let mut ledger = self.issuer.ledger();
        ledger.resource["authorization_servers"] = json!([self.issuer.url(path)]);
        ledger.metadata_path = document.to_owned();
    }

    /// Has the metadata name another issuer than the one at which it is found.
    fn alias(&self) {
        self.publish("issuer", json!(self.issuer.url("").replace("127.0.0.1", "localhost")));
    }

    fn openid(&self, scopes: &[&str]) {
        self.publish("scopes_supported", json!(scopes));
        self.publish("jwks_uri", json!(self.issuer.url("/keys")));
        self.publish("subject_types_supported", json!(["public"]));
        self.publish("id_token_signing_alg_values_supported", json!(["RS256"]));
    }

    fn server_scopes(&self, scopes: &[&str]) {
        self.issuer.ledger().resource["scopes_supported"] = json!(scopes);
    }

    /// It knows no `offline_access`, and gives a refresh token without being asked.
    fn always_refreshes(&self) {
        self.publish("scopes_supported", json!(["read"]));
        self.issuer.ledger().gives_refresh = Some(|_| true);
    }

    /// No client can register itself, and the one made by hand posts a secret.
    fn confidential_by_hand(&mut self) {
        self.unpublish(&["registration_endpoint"]);
        self.publish("token_endpoint_auth_methods_supported", json!(["client_secret_post"]));
        self.client["client_secret"] = json!("secret-by-hand");
        let mut ledger = self.issuer.ledger();
        let client = ledger.clients.get_mut("by-hand").unwrap();
        client["client_secret"] = json!("secret-by-hand");
        client["token_endpoint_auth_method"] = json!("client_secret_post");
        ledger.ignores_resource = true;
    }

    fn dead_refresh(&self, status: u16, body: Value) {
        self.issuer.ledger().dead_refresh = Some((status, body));
    }
}

fn is_refresh(seen: &Seen) -> bool {
    seen.field("grant_type") == "refresh_token"
}

fn has(seen: &Seen, field: &str) -> bool {
    seen.fields().contains_key(field)
}

/// An OAuth error: as a redirect for the authorization page, and as JSON otherwise.
fn refuse(seen: &Seen, error: &str, description: &str) -> Response {
    if seen.path != "/authorize" {
        return json_response(400, json!({"error": error, "error_description": description}));
    }
    let fields =
        [("error", error), ("error_description", description), ("state", &seen.field("state"))];
    Redirect::to(Url::parse_with_params(&seen.field("redirect_uri"), fields).unwrap().as_str())
        .into_response()
}

/// modelcontextprotocol/typescript-sdk#992, anthropics/claude-code#89438, punkpeye/mcp-remote#357
fn entra(it: &mut Imitation) {
    it.issuer_at("/tenant/v2.0", "/tenant/v2.0/.well-known/openid-configuration");
    it.openid(&["openid", "profile", "email", "offline_access"]);
    it.publish("cloud_instance_name", json!("microsoftonline.com"));
    it.unpublish(&["registration_endpoint", "code_challenge_methods_supported"]);
    it.server_scopes(&["api://app/use"]);
    it.issuer.ledger().ignores_resource = true;
    it.issuer.rule(|seen| {
        if has(seen, "resource") {
            return Some(refuse(seen, "invalid_target", "AADSTS9010010"));
        }
        (is_refresh(seen) && !has(seen, "scope"))
            .then(|| refuse(seen, "invalid_request", "AADSTS90009"))
    });
}

/// As for one tenant, with a template in place of the issuer.
fn entra_multi_tenant(it: &mut Imitation) {
    entra(it);
    it.issuer_at("/organizations/v2.0", "/organizations/v2.0/.well-known/openid-configuration");
    it.publish("issuer", json!(it.issuer.url("/{tenantid}/v2.0")));
}

/// anthropics/claude-code#13275, empires-security/mcp-oauth2-aws-cognito#9
fn cognito(it: &mut Imitation) {
    it.issuer_at("/pool", "/pool/.well-known/openid-configuration");
    it.always_refreshes();
    it.openid(&["openid", "email", "phone", "profile"]);
    it.unpublish(&["registration_endpoint", "code_challenge_methods_supported"]);
    it.issuer.ledger().reusable_refresh = true;
}

/// nicobailon/pi-mcp-adapter#238, punkpeye/mcp-remote#258, NousResearch/hermes-agent#95508
fn google(it: &mut Imitation) {
    it.confidential_by_hand();
    it.openid(&["openid", "email", "profile"]);
    it.server_scopes(&["https://www.googleapis.com/auth/gmail.readonly"]);
    it.issuer.rule(|seen| {
        seen.field("scope").contains("offline_access").then(|| refuse(seen, "invalid_scope", ""))
    });
    let mut ledger = it.issuer.ledger();
    ledger.resource["authorization_servers"] = json!([it.issuer.url("/")]);
    ledger.reusable_refresh = true;
    ledger.gives_refresh =
        Some(|asked| asked.field("access_type") == "offline" && asked.field("prompt") == "consent");
}

/// slackapi/slack-skills-plugin#7, NousResearch/hermes-agent#111964
fn slack(it: &mut Imitation) {
    it.alias();
    it.confidential_by_hand();
    it.always_refreshes();
    it.dead_refresh(200, json!({"ok": false, "error": "invalid_refresh_token"}));
}

/// github/copilot-cli#4480, aws/amazon-q-developer-cli#3638: no resource metadata, and a document
/// on the server's own origin that names another issuer.
fn atlassian(it: &mut Imitation) {
    it.always_refreshes();
    it.dead_refresh(403, json!({"error": "unauthorized_client"}));
    it.issuer.ledger().ignores_resource = true;
    let metadata = it.issuer.ledger().metadata.clone();
    it.remote.rule(move |seen| match seen.path.as_str() {
        "/.well-known/oauth-authorization-server" => Some(json_response(200, &metadata)),
        "/mcp" => None,
        _ => Some(StatusCode::NOT_FOUND.into_response()),
    });
}

/// github/github-mcp-server#1404, onyx-dot-app/onyx#13330
fn github(it: &mut Imitation) {
    it.issuer_at("/login/oauth", "/.well-known/oauth-authorization-server/login/oauth");
    it.confidential_by_hand();
    it.always_refreshes();
    it.dead_refresh(200, json!({"error": "bad_refresh_token"}));
    it.issuer.ledger().answers_with_form = true;
}

/// forcedotcom/mcp-hosted#44, danny-avila/LibreChat#13412
fn salesforce(it: &mut Imitation) {
    it.alias();
    it.confidential_by_hand();
    it.always_refreshes();
    it.issuer.rule(|seen| {
        (is_refresh(seen) && has(seen, "scope"))
            .then(|| refuse(seen, "invalid_request", "scope parameter not supported"))
    });
}

/// supabase/mcp#177
fn supabase_mcp(it: &mut Imitation) {
    it.always_refreshes();
    it.issuer.rule(|seen| {
        let unknown = ["access_type", "prompt", "audience"].into_iter().find(|it| has(seen, it))?;
        Some(json_response(400, json!({"message": format!("Unrecognized key(s): '{unknown}'")})))
    });
}

/// supabase/auth#2628, supabase/auth#2829
fn supabase_auth(it: &mut Imitation) {
    it.issuer_at("/auth/v1", "/.well-known/oauth-authorization-server/auth/v1");
    it.always_refreshes();
    it.openid(&["openid", "profile", "email", "phone"]);
    it.server_scopes(&["openid"]);
    it.dead_refresh(400, json!({"code": 400, "error_code": "refresh_token_not_found"}));
    it.issuer.rule(|seen| {
        let is_unsupported = seen.field("scope").contains("offline_access");
        is_unsupported.then(|| refuse(seen, "invalid_request", "unsupported scope"))
    });
}

/// upstash/context7#2723, upstash/context7#3050
fn context7(it: &mut Imitation) {
    it.alias();
    it.publish("authorization_response_iss_parameter_supported", json!(true));
}

/// NousResearch/hermes-agent#95508
fn indeed(it: &mut Imitation) {
    it.issuer.ledger().resource["authorization_servers"] = json!([it.issuer.url("/")]);
}

/// punkpeye/mcp-remote#186, anthropics/claude-code#74768
fn figma(it: &mut Imitation) {
    it.always_refreshes();
    it.issuer.rule(|seen| {
        let is_listed = seen.json()["client_name"] == "A listed host";
        (seen.path == "/register" && !is_listed)
            .then(|| (StatusCode::FORBIDDEN, "Forbidden").into_response())
    });
}

/// nicobailon/pi-mcp-adapter#530: a server that is its own issuer, behind a service token.
fn cloudflare_access(it: &mut Imitation) {
    it.issuer.move_to(&it.remote);
    it.headers = json!({"CF-Access-Client-Secret": "service-token"});
    it.remote.rule(|seen| {
        // The person's browser has a cookie instead.
        let passes = seen.path == "/authorize"
            || seen.header("cf-access-client-secret") == Some("service-token");
        let page =
            (StatusCode::FORBIDDEN, [(header::CONTENT_TYPE, "text/html")], "<!DOCTYPE html>");
        (!passes).then(|| page.into_response())
    });
}
