//! The ways to write a tool's arguments.

use serde_json::json;

use crate::{session, with_fixture};

#[test]
fn each_form_arrives_with_its_type() {
    let sandbox = with_fixture();
    sandbox.write("note.txt", "two\r\nlines\n");
    sandbox.write("marked.json", "\u{feff}{\"count\": 3}\r\n");
    let commands = [
        "mcp call fx.arguments text=01234 count=137 ratio=0.5 flag=true tags=a tags=b",
        r#"mcp call fx.arguments 'options:={"n":12345678901234567890123,"s":"\ud800"}' text=a=b:=c"#,
        "mcp call fx.arguments text=@note.txt options=@marked.json",
        "mcp call fx.arguments text=@@handle",
        "mcp call fx.arguments text=",
        r#"mcp call fx.arguments --args '{"text":"old","count":1,"flag":true}' text=new count:=2"#,
        "mcp call fx.arguments --args @marked.json",
        "mcp call fx.arguments count=1 count:=2",
    ];
    session("arguments", &sandbox, &commands);
}

#[test]
fn mistakes_name_their_cause() {
    let sandbox = with_fixture();
    sandbox.write("wide.txt", b"\xff\xfeh\0i\0");
    let commands = [
        "mcp call fx.echo hello",
        r#"mcp call fx.echo '{"text":"a=b"}'"#,
        "mcp call fx.echo text:=hello",
        "mcp call fx.echo text=@wide.txt",
        "mcp call fx.echo --args [1]",
        "mcp call fx.echo --args {text:1}",
        "mcp call fx.echo",
        "mcp call fx.add a=1 b=two",
        "mcp call fx.ecoh text=hi",
        "mcp call xf.echo text=hi",
        "mcp prompt fx.greet name:=1",
    ];
    session("mistakes", &sandbox, &commands);
    sandbox.run(&["mcp", "call", "fx", "echo"]).exits(2).stderr_has("such as `fx.echo`");
    sandbox.call("fx.echo", &["text=@nobody"]).exits(2).stderr_has("write text=@@nobody");
}

#[test]
fn stdin_gives_the_object_or_one_value_but_not_both() {
    let sandbox = with_fixture();
    let piped = |arguments: &[&str], input: &str| {
        sandbox.clarvis(&["mcp", "call"]).args(arguments).stdin(input).run()
    };
    assert_eq!(piped(&["fx.echo", "--args", "-"], "{\n\"text\": \"piped\"\n}\n").text(), "piped");
    assert_eq!(piped(&["fx.arguments", "text=@-"], "a\nb").json(), json!({"text": "a\nb"}));
    piped(&["fx.echo", "--args", "-", "text=@-"], "{}").exits(2).stderr_has("only once");
}

#[test]
fn a_file_past_the_limit_is_refused_before_the_daemon_is_asked() {
    let sandbox = with_fixture();
    std::fs::File::create(sandbox.workspace().join("huge")).unwrap().set_len(1 << 30).unwrap();
    sandbox.call("fx.echo", &["text=@huge"]).exits(3).stderr_has("64 MiB");
    assert!(sandbox.daemon_status().is_none());
}
