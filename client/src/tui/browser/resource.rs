//! Reads or attaches a resource, and fills in a resource template first.

use clarvis_proto::v1::complete_request::Target;
use clarvis_proto::v1::{ReadResourceRequest, Resource};
use iri_string::spec::UriSpec;
use iri_string::template::UriTemplateStr;
use iri_string::template::simple_context::SimpleContext;

use crate::clients;
use crate::failure::{Failure, Result};
use crate::form::{Content, Field, Reply};
use crate::tui::daemon::DaemonState;
use crate::tui::message::{ChatMessage, Message};
use crate::tui::screen::Step;
use crate::tui::screens::form::FormScreen;
use crate::tui::screens::page::Page;
use crate::tui::widgets::form::Form;
use crate::tui::widgets::viewer::PageText;

/// Takes a server's name and a URI.
type Action = fn(&DaemonState, String, String) -> Step;

pub fn attach(daemon: &DaemonState, server: String, uri: String) -> Step {
    daemon.post(Message::CloseScreens);
    daemon.post(ChatMessage::Attach { server, uri });
    Step::Stay
}

pub fn read(_: &DaemonState, server: String, uri: String) -> Step {
    let request = ReadResourceRequest { session: None, server: server.clone(), uri: uri.clone() };
    let page = Page::fetched(format!("MCP › {server} › {uri}"), async move |client| {
        let request = ReadResourceRequest { session: client.session(), ..request };
        Ok(PageText::of_result(
            &client.result(clients::mcp(&client.link).read_resource(request)).await?.json,
        ))
    });
    Step::open(
        page.with_key("a", "attach", move |daemon| attach(daemon, server.clone(), uri.clone())),
    )
}

/// Runs `action` with the resource's URI. For a template, a form asks for its variables first.
pub fn with_uri(daemon: &DaemonState, resource: &Resource, action: Action) -> Step {
    let (server, uri) = (resource.server.clone(), resource.uri.clone());
    if !resource.template {
        return action(daemon, server, uri);
    }
    let Ok(fields) = fields(&uri).inspect_err(|failure| daemon.report(failure)) else {
        return Step::Stay;
    };
    let form = Form::new(uri.clone(), &resource.description, fields, "Use");
    let screen = FormScreen::new(form, move |daemon, reply| {
        let Reply::Send(values) = reply else { return Step::Close };
        let expanded = expand(&uri, &values).inspect_err(|failure| daemon.report(failure));
        expanded.map_or(Step::Stay, |uri| action(daemon, server.clone(), uri))
    });
    Step::open(screen.completing(&resource.server, Target::UriTemplate(resource.uri.clone())))
}

fn invalid(template: &str, error: iri_string::template::Error) -> Failure {
    Failure::usage(format!("`{template}` is not a URI template: {error}"))
        .hint("type the URI in a prompt, as @server:uri")
}

fn fields(template: &str) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for name in UriTemplateStr::new(template).map_err(|error| invalid(template, error))?.variables()
    {
        if fields.iter().all(|field| field.name != name.as_str()) {
            fields.push(Field::text(name.as_str()));
        }
    }
    Ok(fields)
}

fn expand(template: &str, values: &Content) -> Result<String> {
    let mut context = SimpleContext::new();
    for (name, value) in values {
        context.insert(name, value.as_str().unwrap_or_default());
    }
    let expanded =
        UriTemplateStr::new(template).and_then(|parsed| parsed.expand::<UriSpec, _>(&context));
    Ok(expanded.map_err(|error| invalid(template, error))?.to_string())
}
