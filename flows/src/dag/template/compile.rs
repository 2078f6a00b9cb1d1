//! Compiles a template so that it computes as Python would.
//!
//! MiniJinja's operators cannot be taught about times, and compare values of any two types. So its
//! syntax tree is copied with a [filter](super::operators) in the place of each. The copy keeps
//! the original's positions, for error messages.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, Spanned, Stmt};
use minijinja::machinery::{self, CodeGenerator, Instructions, Span};
use minijinja::{AutoEscape, Environment, Error, Value};

use super::context::Reads;
use super::shell::Piece;
use super::{invalid, text};

/// No template can spell these names.
const TEXT: &str = "(text)";
const WATCH: &str = "(watch)";
const MARK: &str = "(mark)";
const CAPTURED: &str = "(captured)";

pub(super) struct Compiled<'s> {
    instructions: Instructions<'s>,
    /// The filters and tests that it names, each with its kind and its line.
    pub(super) needs: Vec<(&'static str, &'s str, usize)>,
}

/// With `reads`, whatever the template prints of outside values is [marked](Piece::mark).
pub(super) fn compile<'s>(source: &'s str, reads: Option<&Reads>) -> Result<Compiled<'s>, Error> {
    let tree = machinery::parse(source, "", Default::default())?;
    let reads = reads.cloned().map(Value::from_object);
    let mut copier = Copier { reads, ..Copier::default() };
    // A macro may use a variable that is set further down, so the first copy only finds those.
    copier.statement(&tree)?;
    copier.needs.clear();
    let mut generator = CodeGenerator::new("", source);
    generator.compile_stmt(&copier.statement(&tree)?);
    Ok(Compiled { instructions: generator.finish().0, needs: copier.needs })
}

impl Compiled<'_> {
    pub(super) fn render(
        &self,
        environment: &Environment<'_>,
        names: Value,
    ) -> Result<String, Error> {
        let (mut text, blocks) = (String::new(), BTreeMap::new());
        let output = &mut machinery::make_string_output(&mut text);
        machinery::eval(environment, &self.instructions, names, &blocks, output, AutoEscape::None)?;
        Ok(text)
    }
}

pub(super) fn add_filters(environment: &mut Environment<'_>) {
    // An undefined value goes on to the engine, which knows whether it may be printed.
    let as_text = |value: Value| match value.is_undefined() {
        true => Ok(value),
        false => text::of(&value).map(Value::from),
    };
    environment.add_filter(TEXT, as_text);
    environment
        .add_filter(WATCH, |reads: Value| reads.downcast_object_ref().map(Reads::outside_count));
    environment.add_filter(MARK, |before: u64, reads: Value, text: Value| {
        let count = reads.downcast_object_ref().map(Reads::outside_count);
        match text.as_str() {
            Some(text) => Piece::mark(text, count != Some(before)).into(),
            None => text,
        }
    });
}

#[derive(Default)]
struct Copier<'s> {
    reads: Option<Value>,
    /// The names that the template itself gives values to.
    variables: BTreeSet<&'s str>,
    macros: BTreeSet<&'s str>,
    has_read_variable: bool,
    needs: Vec<(&'static str, &'s str, usize)>,
}

impl<'s> Copier<'s> {
    fn body(&mut self, statements: &[Stmt<'s>]) -> Result<Vec<Stmt<'s>>, Error> {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&mut self, statement: &Stmt<'s>) -> Result<Stmt<'s>, Error> {
        Ok(match statement {
            Stmt::Template(it) => sequence(self.body(&it.children)?, it.span()),
            Stmt::EmitRaw(it) => Stmt::EmitRaw(like(it, ast::EmitRaw { raw: it.raw })),
            Stmt::EmitExpr(it) => self.print(&it.expr),
            Stmt::ForLoop(it) => {
                self.variables.insert("loop");
                let copy = ast::ForLoop {
                    target: self.target(&it.target),
                    iter: self.expression(&it.iter),
                    filter_expr: self.optional(&it.filter_expr),
                    recursive: it.recursive,
                    body: self.body(&it.body)?,
                    else_body: self.body(&it.else_body)?,
                };
                Stmt::ForLoop(like(it, copy))
            }
            Stmt::IfCond(it) => {
                let (true_body, false_body) =
                    (self.body(&it.true_body)?, self.body(&it.false_body)?);
                let expr = self.expression(&it.expr);
                Stmt::IfCond(like(it, ast::IfCond { expr, true_body, false_body }))
            }
            Stmt::WithBlock(it) => {
                let assignments = it.assignments.iter();
                let assignments = assignments
                    .map(|(to, from)| (self.target(to), self.expression(from)))
                    .collect();
                Stmt::WithBlock(like(
                    it,
                    ast::WithBlock { assignments, body: self.body(&it.body)? },
                ))
            }
            Stmt::Set(it) => {
                let (target, expr) = (self.target(&it.target), self.expression(&it.expr));
                Stmt::Set(like(it, ast::Set { target, expr }))
            }
            Stmt::SetBlock(it) => self.capture(&it.target, it.filter.as_ref(), &it.body)?,
            // A filter could disguise an outside value, so its result is printed as a variable is.
            Stmt::FilterBlock(it) => {
                let captured = Expr::Var(like(it, ast::Var { id: CAPTURED }));
                let capture = self.capture(&captured, Some(&it.filter), &it.body)?;
                sequence(vec![capture, self.print(&captured)], it.span())
            }
            Stmt::Macro(it) => {
                self.macros.insert(it.name);
                let copy = ast::Macro {
                    name: it.name,
                    args: it.args.iter().map(|it| self.target(it)).collect(),
                    defaults: self.all(&it.defaults),
                    body: self.body(&it.body)?,
                };
                Stmt::Macro(like(it, copy))
            }
            _ => return Err(invalid("`call`, `do` and `autoescape` are not supported")),
        })
    }

    fn capture(
        &mut self,
        target: &Expr<'s>,
        filter: Option<&Expr<'s>>,
        body: &[Stmt<'s>],
    ) -> Result<Stmt<'s>, Error> {
        let reads = self.reads.take();
        let body = self.body(body);
        self.reads = reads;
        let (span, filter) = (target.span(), filter.map(|it| self.expression(it)));
        let block = ast::SetBlock { target: self.target(target), filter, body: body? };
        Ok(Stmt::SetBlock(Spanned::new(block, span)))
    }

    /// What is printed is from outside if any such value is read meanwhile. A variable may hold one
    /// that was read at any time before.
    fn print(&mut self, expression: &Expr<'s>) -> Stmt<'s> {
        let span = expression.span();
        // An outside value that only chooses between the author's texts is not printed.
        if let Expr::IfExpr(choice) = expression {
            let true_body = vec![self.print(&choice.true_expr)];
            let false_body = choice.false_expr.iter().map(|it| self.print(it)).collect();
            let expr = self.expression(&choice.test_expr);
            return Stmt::IfCond(like(choice, ast::IfCond { expr, true_body, false_body }));
        }
        self.has_read_variable = false;
        let mut expr = filter(TEXT, self.expression(expression), [], span);
        if let Some(reads) = self.reads.clone().filter(|_| !self.is_macro_call(expression)) {
            let before = match self.has_read_variable {
                true => constant(0, span),
                false => filter(WATCH, constant(reads.clone(), span), [], span),
            };
            expr = filter(MARK, before, [constant(reads, span), expr], span);
        }
        Stmt::EmitExpr(Spanned::new(ast::EmitExpr { expr }, span))
    }

    /// A macro marks what it prints itself.
    fn is_macro_call(&self, expression: &Expr<'s>) -> bool {
        let Expr::Call(call) = expression else { return false };
        matches!(&call.expr, Expr::Var(it) if self.macros.contains(it.id) && !self.variables.contains(it.id))
    }

    fn target(&mut self, target: &Expr<'s>) -> Expr<'s> {
        match target {
            Expr::Var(it) => _ = self.variables.insert(it.id),
            Expr::List(it) => it.items.iter().for_each(|it| _ = self.target(it)),
            Expr::Tuple(it) => it.items.iter().for_each(|it| _ = self.target(it)),
            _ => {}
        }
        self.expression(target)
    }

    fn expression(&mut self, expression: &Expr<'s>) -> Expr<'s> {
        let line = expression.span().end_line.into();
        match expression {
            Expr::Var(it) => {
                self.has_read_variable |=
                    self.variables.contains(it.id) || self.macros.contains(it.id);
                Expr::Var(like(it, ast::Var { id: it.id }))
            }
            Expr::Const(it) => constant(it.value.clone(), it.span()),
            Expr::BinOp(it) => self.operation(it),
            Expr::Compare(it) => self.comparisons(it),
            Expr::UnaryOp(it) => match (&it.op, self.expression(&it.expr)) {
                (ast::UnaryOpKind::Neg, expr) => filter("(negate)", expr, [], it.span()),
                (_, expr) => {
                    Expr::UnaryOp(like(it, ast::UnaryOp { op: ast::UnaryOpKind::Not, expr }))
                }
            },
            Expr::Slice(it) => {
                let [start, stop, step] =
                    [&it.start, &it.stop, &it.step].map(|it| self.optional(it));
                Expr::Slice(like(
                    it,
                    ast::Slice { expr: self.expression(&it.expr), start, stop, step },
                ))
            }
            Expr::IfExpr(it) => {
                let [test_expr, true_expr] =
                    [&it.test_expr, &it.true_expr].map(|it| self.expression(it));
                let false_expr = self.optional(&it.false_expr);
                Expr::IfExpr(like(it, ast::IfExpr { test_expr, true_expr, false_expr }))
            }
            Expr::Filter(it) => {
                self.needs.push(("filter", it.name, line));
                let (expr, args) = (self.optional(&it.expr), self.arguments(&it.args));
                Expr::Filter(like(it, ast::Filter { name: it.name, expr, args }))
            }
            Expr::Test(it) => {
                self.needs.push(("test", it.name, line));
                let (expr, args) = (self.expression(&it.expr), self.arguments(&it.args));
                Expr::Test(like(it, ast::Test { name: it.name, expr, args }))
            }
            Expr::GetAttr(it) => Expr::GetAttr(like(
                it,
                ast::GetAttr { expr: self.expression(&it.expr), name: it.name },
            )),
            Expr::GetItem(it) => {
                let [expr, subscript_expr] =
                    [&it.expr, &it.subscript_expr].map(|it| self.expression(it));
                Expr::GetItem(like(it, ast::GetItem { expr, subscript_expr }))
            }
            Expr::Call(it) => {
                let (expr, args) = (self.expression(&it.expr), self.arguments(&it.args));
                Expr::Call(like(it, ast::Call { expr, args }))
            }
            Expr::List(it) => Expr::List(like(it, ast::List { items: self.all(&it.items) })),
            Expr::Tuple(it) => Expr::Tuple(like(it, ast::Tuple { items: self.all(&it.items) })),
            Expr::Map(it) => Expr::Map(like(
                it,
                ast::Map { keys: self.all(&it.keys), values: self.all(&it.values) },
            )),
        }
    }

    fn operation(&mut self, operation: &Spanned<ast::BinOp<'s>>) -> Expr<'s> {
        let (op, span) = (operation.op, operation.span());
        let (left, right) = (self.expression(&operation.left), self.expression(&operation.right));
        let name = match op {
            BinOpKind::Add => "+",
            BinOpKind::Sub => "-",
            BinOpKind::Mul => "*",
            BinOpKind::Div => "/",
            BinOpKind::FloorDiv => "//",
            BinOpKind::Rem => "%",
            BinOpKind::Pow => "**",
            BinOpKind::Lt => "<",
            BinOpKind::Lte => "<=",
            BinOpKind::Gt => ">",
            BinOpKind::Gte => ">=",
            BinOpKind::In => "(in)",
            BinOpKind::Concat => {
                let [left, right] = [left, right].map(|it| filter(TEXT, it, [], span));
                return Expr::BinOp(like(operation, ast::BinOp { op, left, right }));
            }
            _ => return Expr::BinOp(like(operation, ast::BinOp { op, left, right })),
        };
        filter(name, left, [right], span)
    }

    /// As in `1 < n <= 5`.
    fn comparisons(&mut self, chain: &Spanned<ast::Compare<'s>>) -> Expr<'s> {
        let (span, mut rest) = (chain.span(), Vec::new());
        for link in &chain.ops {
            let name = match link.op {
                CompareOpKind::Eq => "==",
                CompareOpKind::Ne => "!=",
                CompareOpKind::Lt => "<",
                CompareOpKind::Lte => "<=",
                CompareOpKind::Gt => ">",
                CompareOpKind::Gte => ">=",
                CompareOpKind::In => "(in)",
                CompareOpKind::NotIn => "(not in)",
            };
            rest.extend([constant(name, span), self.expression(&link.expr)]);
        }
        filter("(chain)", self.expression(&chain.expr), rest, span)
    }

    fn arguments(&mut self, arguments: &[CallArg<'s>]) -> Vec<CallArg<'s>> {
        let copy = |argument: &CallArg<'s>| match argument {
            CallArg::Pos(it) => CallArg::Pos(self.expression(it)),
            CallArg::Kwarg(name, it) => CallArg::Kwarg(name, self.expression(it)),
            CallArg::PosSplat(it) => CallArg::PosSplat(self.expression(it)),
            CallArg::KwargSplat(it) => CallArg::KwargSplat(self.expression(it)),
        };
        arguments.iter().map(copy).collect()
    }

    fn all(&mut self, expressions: &[Expr<'s>]) -> Vec<Expr<'s>> {
        expressions.iter().map(|it| self.expression(it)).collect()
    }

    fn optional(&mut self, expression: &Option<Expr<'s>>) -> Option<Expr<'s>> {
        expression.as_ref().map(|it| self.expression(it))
    }
}

fn like<T, U>(original: &Spanned<T>, copy: U) -> Spanned<U> {
    Spanned::new(copy, original.span())
}

fn sequence(children: Vec<Stmt<'_>>, span: Span) -> Stmt<'_> {
    Stmt::Template(Spanned::new(ast::Template { children }, span))
}

fn constant<'s>(value: impl Into<Value>, span: Span) -> Expr<'s> {
    Expr::Const(Spanned::new(ast::Const { value: value.into() }, span))
}

fn filter<'s>(
    name: &'s str,
    subject: Expr<'s>,
    arguments: impl IntoIterator<Item = Expr<'s>>,
    span: Span,
) -> Expr<'s> {
    let args = arguments.into_iter().map(CallArg::Pos).collect();
    Expr::Filter(Spanned::new(ast::Filter { name, expr: Some(subject), args }, span))
}
